// Makes the checks of indices cheap. What is checked must lie in memory, so it cannot be fused into its gather.
#pragma once

#include <vector>

#include "graph/dataflow.h"

namespace tilesmith {

// Leaves out the checks of nodes that no output needs, and those that cannot fail. The rest move back through views and
// widening casts, which often takes them to an input.
std::vector<FlowCheck> needed_checks(const Dataflow& flow);

}  // namespace tilesmith
