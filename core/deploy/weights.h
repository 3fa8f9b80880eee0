// The weights file: constants that kernels read as they are, and those that their prepare phases pack.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "deploy/kernels.h"

namespace tilesmith {

// Things lie in the order in which they are first asked for, so a run reads the weights from start to end.
class WeightsLayout {
 public:
  WeightsLayout(const Program& program, const std::vector<ModelKernel>& kernels)
      : program_(program), kernels_(kernels) {}

  // Each gives offsets into the weights. Calls of a task on the same constants share their prepared buffers.
  int64_t place_constant(BufferId buffer);
  const std::vector<int64_t>& place_prepared(const Call& call);

  int64_t bytes() const { return bytes_; }

  // Returns the file's checksum, which starts from `seed`.
  uint64_t write(const std::filesystem::path& path, uint64_t seed, const BuildOptions& options) const;

 private:
  class File;
  struct Packing {
    const Call* call = nullptr;
    std::vector<int64_t> offsets;
  };

  int64_t reserve(int64_t bytes);
  void pack(const Packing& packing, File& file) const;

  const Program& program_;
  const std::vector<ModelKernel>& kernels_;
  std::map<BufferId, int64_t> constants_;
  std::map<std::vector<int64_t>, Packing> packings_;  // by the task, and each constant's buffer and offset
  int64_t bytes_ = 0;
};

}  // namespace tilesmith
