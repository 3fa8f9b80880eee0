// Keeps the rules of graph/dataflow.h and graph/control.h on tensors and axes that have no elements.
#pragma once

#include <optional>
#include <vector>

#include "graph/builder.h"

namespace tilesmith {

bool is_empty(const FlowTensor& tensor);

// Leaves a tensor empty in every run, with a size that is the constant 0, or in none that data has no say in.
void decide_emptiness(FlowBuilder& builder, Dims& shape);
void decide_empty_axes(const FlowBuilder& builder, std::vector<Stage>& stages);

// A size of one of its axes or operands that data may make 0 while the tensor itself has elements.
std::optional<Size> size_that_may_vanish(const FlowBuilder& builder, const FlowTensor& tensor);

// A reduction over nothing gives its identity, and all that is read of an empty tensor is padding.
void remove_empty_parts(const FlowBuilder& builder, std::vector<Stage>& stages);

}  // namespace tilesmith
