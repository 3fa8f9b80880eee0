// Gives each tensor a place in memory.
//
// A view lies in its source's memory. An output, a concatenation and a reshape that strides cannot express have memory
// of their own, and what they hold is computed straight into it where that is possible, and copied there otherwise.
#pragma once

#include <span>
#include <vector>

#include "passes/orders.h"

namespace tilesmith {

using StorageId = Id<struct StorageTag>;

struct Location {
  StorageId storage;  // invalid within a task
  Placement placement;
};

struct Copy {
  TensorId source;
  Location target;  // of the source's shape
  TensorId whole;   // what it helps to fill; invalid for an output
};

struct Layout {
  std::vector<TensorId> storages;   // each buffer, by the tensor that it has room for; the outputs come first
  std::vector<Location> locations;  // by tensor
  std::vector<Copy> copies;
};

// A state whose output lies at the strides of its capacity, with its input already at the start.
struct GrowingState {
  FlowState ports;
  Shape capacity;
};

// Whether the state's output holds its input at the same indices, so that a run need only write the rest.
bool only_appends(const Dataflow& flow, const GrowingState& state);

// Each of the states only appends.
Layout lay_out(const Dataflow& flow, const Fusion& fusion, std::span<const GrowingState> growing = {});

}  // namespace tilesmith
