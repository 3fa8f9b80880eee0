#include "graph/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace tilesmith {
namespace {

std::string advice(const UnboundSize& size) {
  if (size.axis < 0) return fmt::format("the input '{0}' has no shape: give it with --shape {0}=1x...", size.input);
  if (size.symbol.empty()) {
    return fmt::format("the input '{0}' is {1}: give all of its sizes with --shape {0}=...", size.input, size.declared);
  }
  return fmt::format("'{0}' in the input '{1}' ({2}): use --dim {0}=N or --shape {1}=...", size.symbol, size.input,
                     size.declared);
}

}  // namespace

void ImportedModel::require_complete() const {
  if (!unsupported.empty()) {
    throw UserError(fmt::format("{} uses what Tilesmith does not support:\n  {}", path, fmt::join(unsupported, "\n  ")),
                    UserError::Kind::Unsupported);
  }
  std::vector<std::string> lines;
  for (const UnboundSize& size : unbound) lines.push_back(advice(size));
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  if (!lines.empty()) fail("{} leaves sizes open:\n  {}", path, fmt::join(lines, "\n  "));
}

bool ImportedModel::is_constant(ValueId value) const {
  const TensorId tensor = graph[value].tensor;
  return tensor.valid() && flow[tensor].as<flow::Fixed>() != nullptr;
}

std::string ImportedModel::type_text(ValueId value) const {
  const TensorId tensor = graph[value].tensor;
  return tensor.valid() ? fmt::format("{}[{}]", to_string(flow[tensor].dtype), shape_text(flow[tensor].shape)) : "?";
}

}  // namespace tilesmith
