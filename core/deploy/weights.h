// The weights file: constants that kernels read as they are, and those that their prepare phases pack.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <vector>

#include "deploy/kernels.h"

namespace tilesmith {

// Things lie in the order in which calls first need them, so a run reads the weights from start to end. Equal bytes are
// stored once, whichever constants, regimes or cases they come from.
class PackedWeights {
 public:
  // Writes all of the file but its header.
  PackedWeights(const Program& program, const std::vector<ModelKernel>& kernels, const std::filesystem::path& path,
                const BuildOptions& options);
  ~PackedWeights();

  // Each gives offsets into the weights. A kernel's sizes are not among its prepared buffers here.
  int64_t constant(BufferId buffer) const { return offsets_[constants_.at(buffer)].front(); }
  const std::vector<int64_t>& prepared(int64_t call) const { return offsets_[calls_[call]]; }
  int64_t bytes() const;

  // Writes the header, and returns the checksum, which starts from `seed`.
  uint64_t finish(uint64_t seed);

 private:
  class File;

  std::unique_ptr<File> file_;
  std::map<BufferId, size_t> constants_;  // these two give positions in `offsets_`
  std::vector<size_t> calls_;
  std::vector<std::vector<int64_t>> offsets_;
};

}  // namespace tilesmith
