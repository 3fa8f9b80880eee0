// The arithmetic of views: which of them strides can express, and which an affine index can.
#pragma once

#include <optional>
#include <vector>

#include "graph/builder.h"

namespace tilesmith {

// The first tensor behind `id` that is not a view.
TensorId view_base(const Dataflow& flow, TensorId id);

// Consecutive dimensions of two shapes that hold the same elements. Those of size 1 are left out.
struct ReshapeGroup {
  std::vector<int> from;
  std::vector<int> to;
};
std::vector<ReshapeGroup> reshape_groups(const Shape& from, const Shape& to);

// The strides with which memory that holds `from` holds `to`, if there are any.
std::optional<Strides> reshaped_strides(const Shape& from, const Strides& strides, const Shape& to);

// If `view` is a transposition: for each of its source's dimensions, its own.
std::optional<std::vector<int>> inverse_permutation(const Dataflow& flow, const FlowTensor& view);

// The same element of the view's base, unless a reshape on the way merges dimensions.
std::optional<Access> access_to_base(const Dataflow& flow, Access access);

}  // namespace tilesmith
