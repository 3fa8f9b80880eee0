// What every pass does: builds a new dataflow from the old one, tensor by tensor.
#pragma once

#include <functional>
#include <vector>

#include "graph/builder.h"

namespace tilesmith {

// Gives what stands for the tensor `old`. `tensor` is its definition, with operands that are already in the builder's
// dataflow. A rule that has nothing to change returns builder.add(tensor).
using RewriteRule = std::function<Array(FlowBuilder& builder, TensorId old, FlowTensor tensor)>;

// The result is pruned.
Dataflow rewritten(const Dataflow& flow, const RewriteRule& rule);

// Without the tensors that no output needs. Inputs stay.
Dataflow pruned(Dataflow flow);

// For each tensor, those that it is an operand of. An output counts as an invalid one.
using Readers = std::vector<std::vector<TensorId>>;
Readers readers_of(const Dataflow& flow);

std::vector<int> merged_origins(const std::vector<int>& a, const std::vector<int>& b);

}  // namespace tilesmith
