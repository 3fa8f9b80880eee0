// The arithmetic of views: which of them strides can express, and which an affine index can.
#pragma once

#include <optional>
#include <vector>

#include "graph/builder.h"

namespace tilesmith {

// The first tensor behind `id` that is not a view.
TensorId view_base(const Dataflow& flow, TensorId id);

// Consecutive dimensions of two shapes that hold the same elements. Those of size 1 are left out. The shapes have as
// many elements in each run, and a group ends only where their formulas show that it does.
struct ReshapeGroup {
  std::vector<int> from;
  std::vector<int> to;
};
std::vector<ReshapeGroup> reshape_groups(const Dims& from, const Dims& to);

// The strides with which memory that holds `from` holds `to`, if there are any.
std::optional<Dims> reshaped_strides(const Dims& from, const Dims& strides, const Dims& to);

// If `view` is a transposition: for each of its source's dimensions, its own.
std::optional<std::vector<int>> inverse_permutation(const Dataflow& flow, const FlowTensor& view);

// Whether it is a slice that starts at a size that varies.
bool has_varying_start(const FlowTensor& view);

// The same element of a view's source, or of its base. There is none if a reshape on the way merges dimensions, or if
// an index would need a size that varies.
std::optional<Access> access_to_source(const Dataflow& flow, Access access);
std::optional<Access> access_to_base(const Dataflow& flow, Access access);

}  // namespace tilesmith
