// Turns a tensor that depends only on constants into a constant.
#pragma once

#include <optional>

#include "graph/dataflow.h"

namespace tilesmith {

// Small values are computed now and large ones when they are used. Gives nothing if an operand is not a constant, or
// if the work is so great that compiled code should do it.
std::optional<flow::Fixed> folded(const Dataflow& flow, const FlowTensor& tensor);

}  // namespace tilesmith
