// The limits that lie in a task itself, which no schedule lifts.
#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/schedule_analysis.h"
#include "inspect/units.h"

namespace tilesmith::faults {
namespace {

using Kind = Finding::Kind;

// The calls of one task are alike, so the first node speaks for those with its reason.
std::string float_fallback(const Analysis&, const Setting& s) {
  const std::vector<FloatFallback>& all = s.examined.fallbacks;
  std::vector<std::string> sentences;
  for (const FloatFallback& fallback : all) {
    if (&*std::ranges::find(all, fallback.reason, &FloatFallback::reason) != &fallback) continue;
    sentences.push_back(to_text(fallback));
    const auto others = std::ranges::count(all, fallback.reason, &FloatFallback::reason) - 1;
    if (others > 0) sentences.push_back(others == 1 ? "So does 1 more." : fmt::format("So do {} more.", others));
  }
  return fmt::to_string(fmt::join(sentences, " "));
}

std::string whole_copy(const Analysis&, const Setting& s) {
  const Dag& dag = s.task.dag;
  if (!std::ranges::all_of(dag.stages, only_copies)) return {};
  double bytes = 0;
  for (const Stage& stage : dag.stages)
    bytes += static_cast<double>(stage.spatial_size() * byte_size(stage.body.dtype()));
  const bool reordered = std::ranges::any_of(dag.stages, [&](const Stage& stage) { return reorders(dag, stage); });
  return fmt::format(
      "It computes nothing, and only copies {} {}. A model that did without the copy would gain all "
      "of its time.",
      bytes_text(bytes), reordered ? "into another layout" : "to another place");
}

std::string in_order(const Analysis& a, const Setting&) {
  for (const StageCost& cost : a.costs) {
    if (!a.stage(cost).ordered || cost.cycles < kStageThatMatters * a.cycles) continue;
    return fmt::format("Stage {} must visit its values in order, so it runs on one thread and no schedule changes it.",
                       a.stage(cost).name);
  }
  return {};
}

std::string streams_weights(const Analysis&, const Setting& s) {
  const Roofline& roofline = s.examined.roofline;
  if (!roofline.known() || roofline.limit() != Limit::Memory || roofline.level != MemoryLevel::Main ||
      2 * roofline.weight_bytes < roofline.bytes || roofline.share() < 0.5) {
    return {};
  }
  return fmt::format(
      "It waits for {} of weights to come from memory in each run, and does only {:.1f} FLOP for each "
      "byte. A larger batch or smaller weights would gain more than a schedule can.",
      bytes_text(static_cast<double>(roofline.weight_bytes)), roofline.intensity());
}

std::string too_small(const Analysis& a, const Setting& s) {
  const bool shared = std::ranges::any_of(a.costs, [](const StageCost& cost) { return cost.chunks > 1; });
  if (s.target.threads == 1 || shared || a.cycles >= s.machine.least_parallel_cycles) return {};
  return fmt::format(
      "It is too small to share among the {} threads: handing out the work would cost about as much as "
      "it saves.",
      s.target.threads);
}

constexpr Check kModelChecks[] = {
    {Kind::FloatFallback, float_fallback},   {Kind::LayoutCopy, whole_copy}, {Kind::InOrder, in_order},
    {Kind::StreamsWeights, streams_weights}, {Kind::TooSmall, too_small},
};

}  // namespace

std::span<const Check> model_checks() { return kModelChecks; }

}  // namespace tilesmith::faults
