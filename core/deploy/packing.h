// Runs a kernel's prepare phases on a call's constants. They are interpreted, which is slow, so it also tells when two
// calls would get the same bytes, as the regimes and cases of one layer do.
#pragma once

#include <string>
#include <vector>

#include "loops/kernel.h"
#include "tasks/program.h"

namespace tilesmith {

class Packer {
 public:
  // `dag` must outlive this.
  Packer(const Dag& dag, const ir::Kernel& kernel);

  int64_t bytes() const;  // that pack() gives

  // What the phases read of a call's constants.
  std::vector<TensorData> sources(const Program& program, const Call& call) const;
  // The prepared buffers, less the one for sizes.
  std::vector<TensorData> pack(const std::vector<TensorData>& sources) const;

  // Equal keys give equal bytes, also between two packers. The first needs no constant's value.
  std::string key_by_place(const Call& call) const;
  std::string key_by_content(const std::vector<TensorData>& sources) const;

 private:
  const Dag& dag_;
  ir::PhaseList phases_;
  std::vector<int64_t> prepared_bytes_;
  std::vector<int64_t> read_;  // positions among the DAG's arguments
  std::string recipe_;
};

}  // namespace tilesmith
