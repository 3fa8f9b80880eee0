#include "graph/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/open_sizes.h"

namespace tilesmith {

void ImportedModel::require_complete() const {
  if (!unsupported.empty()) {
    throw UserError(fmt::format("{} uses what Tilesmith does not support:\n  {}", path, fmt::join(unsupported, "\n  ")),
                    UserError::Kind::Unsupported);
  }
  if (!unbound.empty()) fail("{}", open_sizes_text(*this));
}

bool ImportedModel::is_constant(ValueId value) const {
  const TensorId tensor = graph[value].tensor;
  return tensor.valid() && flow[tensor].as<flow::Fixed>() != nullptr;
}

std::string ImportedModel::type_text(ValueId value) const {
  const TensorId tensor = graph[value].tensor;
  return tensor.valid() ? fmt::format("{}[{}]", to_string(flow[tensor].dtype), dims_text(flow[tensor].shape)) : "?";
}

}  // namespace tilesmith
