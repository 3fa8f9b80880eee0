#include "onnx/needed_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/shell_word.h"
#include "graph/folding.h"

namespace tilesmith {
namespace {

constexpr double kNoticeableWork = 0x1p26;
// More than arithmetic on shapes takes: the value comes out of the model's own layers.
constexpr double kLayersWork = 0x1p20;

}  // namespace

std::optional<Lack> NeededValues::obtain(TensorId tensor, std::string_view what) {
  const Settlement plan = plan_settlement(flow_, tensor);
  const bool is_affordable = settled_work_ + plan.work <= kSettlingBudget;
  if (plan.given.empty()) {
    if (!is_affordable) return Lack{fmt::format("{} that takes too long to compute at import", what)};
    settle(flow_, plan, [this](double done) { report(done); });
    settled_work_ += plan.work;
    return std::nullopt;
  }
  const auto is_of_sizes = [&](TensorId id) { return flow_[id].is_of_sizes; };
  if (std::ranges::all_of(plan.given, is_of_sizes)) {
    return Lack{fmt::format("{} that varies with the sizes, where it must be fixed or a plain formula of them", what)};
  }
  std::vector<std::string> names;
  std::vector<std::string> advice;
  for (int position = 0; position < std::ssize(flow_.inputs); ++position) {
    const FlowPort& input = flow_.inputs[position];
    const bool is_state = std::ranges::count(flow_.states, position, &FlowState::input) > 0;
    if (std::ranges::count(plan.given, input.tensor) == 0 || is_state || !is_fixed(flow_[input.tensor].shape)) continue;
    names.push_back(input.name);
    advice.push_back("--const " + shell_word(input.name + "=FILE"));
  }
  Lack lack{fmt::format("{} that is known only when the model runs", what)};
  if (names.size() < plan.given.size() || !is_affordable) return lack;
  if (std::ranges::all_of(names, [&](const std::string& name) { return options_.values.contains(name); })) {
    lack.inputs_to_fix = names;
    lack.is_light = plan.work <= kLayersWork;
  }
  // A network with every input fixed has nothing left to compute.
  if (names.size() == flow_.inputs.size() && plan.work > kLayersWork) return lack;
  lack.has_advice = true;
  lack.reason = fmt::format("{} that depends on the value of '{}'; fix it with {}", what, fmt::join(names, "' and '"),
                            fmt::join(advice, " "));
  return lack;
}

void NeededValues::reach(int64_t node, int64_t nodes) {
  node_ = node;
  nodes_ = nodes;
  report(0);
}

void NeededValues::report(double settling) const {
  const bool is_noticeable = flow_.folded_work + settled_work_ + settling > kNoticeableWork;
  if (progress_ && is_noticeable) progress_("folding constants", node_, nodes_);
}

}  // namespace tilesmith
