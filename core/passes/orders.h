// The order in memory that suits each tensor: channels innermost around convolutions and pooling, and elsewhere that
// of what it is computed from, so that nothing is transposed on the way.
#pragma once

#include <optional>
#include <vector>

#include "passes/fusion.h"

namespace tilesmith {

// Where a tensor's elements lie, from the start of some buffer.
struct Placement {
  Dims strides;
  Size offset = 0;
};

// Where a view lies, given where its source does. A reshape that merges dimensions may lie nowhere.
std::optional<Placement> view_placement(const Dataflow& flow, const FlowTensor& view, const Placement& source);

struct Order {
  Dims strides;          // dense, unless it is a view
  bool is_view = false;  // false for a reshape that strides cannot express, which needs memory of its own
};

// By tensor.
std::vector<Order> choose_orders(const Dataflow& flow, const Fusion& fusion);

}  // namespace tilesmith
