// Decides which computed tensors share a task.
//
// A group has one result, and nothing outside it reads its other members. So the groups can run in the order of their
// results, and only results need a place in memory.
#pragma once

#include <vector>

#include "graph/dataflow.h"

namespace tilesmith {

struct Fusion {
  std::vector<TensorId> result_of;  // by tensor: the result of its group; invalid unless it is computed
  std::vector<bool> is_heavy;       // by result: whether its group has a convolution, product or pooling window

  bool is_result(TensorId id) const { return result_of[id.index()] == id; }
};

// Unless `across_nodes`, a group stays within one node of the imported graph.
Fusion fuse(const Dataflow& flow, bool across_nodes);

}  // namespace tilesmith
