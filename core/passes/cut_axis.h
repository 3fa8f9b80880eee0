// Makes two axes of one, so that an index can tell a block from the place within it.
#pragma once

#include <optional>

#include "compute/dag.h"

namespace tilesmith {

// `axis` then counts the blocks of `size`, and a new last axis runs within one. Where the last block is not full, the
// store is guarded and loads give zero, except those of `padded`, which the caller answers for. So a sum must be a
// product. Gives nothing if that needs a guard on an index that does not move by one, or if the axis varies.
std::optional<Stage> with_cut_axis(Stage stage, int axis, int64_t size, TensorId padded);

}  // namespace tilesmith
