// From a model's dataflow to one that is simplified, cut into tasks and laid out in memory.
#pragma once

#include <span>
#include <string_view>

#include "passes/layout.h"

namespace tilesmith {

struct Pass {
  std::string_view name;
  Dataflow (*run)(const Dataflow&);
};

// In the order in which they run. Each takes a dataflow whose ports are all valid.
std::span<const Pass> simplifying_passes();

struct PlannedFlow {
  Dataflow flow;
  Fusion fusion;
  Layout layout;
};

// Unless `fuse_nodes`, nothing is simplified and no task computes more than one node.
PlannedFlow plan_flow(Dataflow flow, bool fuse_nodes, DType precision = DType::Float32,
                      std::span<const GrowingState> growing = {});

}  // namespace tilesmith
