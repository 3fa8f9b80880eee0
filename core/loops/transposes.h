// A vector whose lanes lie apart moves one element at a time. But several that start at adjacent elements are together
// the transpose of a block of short rows, and move as whole rows and a few shuffles.
#pragma once

#include <cstdint>
#include <vector>

#include <algorithm>
#include "loops/kernel.h"

namespace tilesmith {

constexpr int64_t kTransposedBlock = 4;  // 128 bits, within which every target shuffles cheaply

inline bool may_transpose(DType dtype, int64_t lanes, int64_t lane_step) {
  return byte_size(dtype) == 4 && lanes >= kTransposedBlock && lane_step > 1;
}

// How many of them move together. Fewer than a block do only if they leave no gaps.
inline int64_t transposed_count(int64_t lane_step) { return std::min(lane_step, kTransposedBlock); }

// Reads, or writes, that may all be done in the place of the first read, or of the last write.
using Transpose = std::vector<const ir::Statement*>;  // by address

// Among a block's own statements.
std::vector<Transpose> find_transposes(const ir::Phase& phase, const ir::Block& block);

}  // namespace tilesmith
