#include "search/similarity.h"

#include <algorithm>
#include <cmath>

namespace tilesmith {
namespace {

constexpr double kDistanceOfAStage = 0.25;

void describe(const Access& access, Signature& signature) {
  for (const Index& index : access.indices) {
    signature.family += index.loaded ? " *" : " ";
    for (const auto& [axis, coefficient] : index.affine.terms()) {
      signature.family += fmt::format("{},", axis);
      signature.extents.push_back(std::log2(static_cast<double>(std::abs(coefficient))));
    }
  }
  signature.family += ';';
}

}  // namespace

Signature signature_of(const Dag& dag) {
  Signature signature{.stages = static_cast<int>(dag.stages.size())};
  if (dag.stages.empty()) return signature;
  const auto main = std::ranges::max_element(dag.stages, {}, [](const Stage& stage) {
    return std::pair(stage.reducer.has_value(),
                     static_cast<double>(stage.spatial_size()) * static_cast<double>(stage.reduction_size()));
  });
  signature.main_stage = static_cast<int>(main - dag.stages.begin());
  signature.family = main->reducer ? to_string(*main->reducer) : "map";
  for (const Axis& axis : main->axes) {
    signature.family += axis.reduction ? 'r' : 's';
    signature.extents.push_back(std::log2(static_cast<double>(axis.extent)));
  }
  describe(main->store, signature);
  for (const Load* load : main->loads()) describe(load->access, signature);
  return signature;
}

std::optional<double> distance(const Signature& a, const Signature& b) {
  if (a.family != b.family) return std::nullopt;
  double sum = kDistanceOfAStage * std::abs(a.stages - b.stages);
  for (size_t i = 0; i < a.extents.size(); ++i) sum += std::abs(a.extents[i] - b.extents[i]);
  return sum;
}

Picks translate(const Picks& choices, const Signature& from, const Signature& to) {
  Picks result;
  for (const auto& [key, value] : choices) {
    const int64_t stage = key.stage.value;
    const bool appended = stage >= from.stages;  // by a step
    const int64_t moved = stage + (appended ? to.stages - from.stages : to.main_stage - from.main_stage);
    if (appended || (moved >= 0 && moved < to.stages))
      result[{StageId(moved), key.kind, key.number, key.label}] = value;
  }
  return result;
}

Picks changes_from(const Picks& base, const Picks& choices) {
  Picks changes;
  std::ranges::set_difference(choices, base, std::inserter(changes, changes.end()));
  for (const auto& [key, value] : base) {
    if (!choices.contains(key)) changes[key] = kPreferredOption;
  }
  return changes;
}

Picks with_changes(Picks base, const Picks& changes) {
  for (const auto& [key, value] : changes) base[key] = value;
  std::erase_if(base, [](const auto& choice) { return choice.second == kPreferredOption; });
  return base;
}

}  // namespace tilesmith
