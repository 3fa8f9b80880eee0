// Gives each tensor a place in memory.
//
// A view lies in its source's memory. An output, a concatenation and a reshape that strides cannot express have memory
// of their own, and what they hold is computed straight into it where that is possible, and copied there otherwise.
#pragma once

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

Layout lay_out(const Dataflow& flow, const Fusion& fusion);

}  // namespace tilesmith
