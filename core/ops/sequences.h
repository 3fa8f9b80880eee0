// Sequences and optionals exist only at import: a sequence is a list of tensors, and an optional is what it holds.
// An operator takes one as its first input, or gives one as its only output.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ops/operator.h"

namespace tilesmith {

// A value that is not a tensor.
struct Container {
  bool is_sequence = true;  // or else it is an empty optional
  std::vector<TensorId> elements;
};

// `first` is null unless the first input is a container, which `op` then lacks. Returns the output if that is a
// container, and otherwise sets it in `op`.
using ContainerLowering = std::optional<Container> (*)(OpContext& op, const Container* first);

// Null for an operator that has only tensors.
ContainerLowering container_lowering(std::string_view op);

}  // namespace tilesmith
