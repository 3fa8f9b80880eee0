#include "search/memory_rules.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "schedule/prefetches.h"
#include "schedule/regions.h"
#include "search/decisions.h"

namespace tilesmith {
namespace {

// A stored choice is a position here. The gaps grow from each to the next.
constexpr std::array<RowPadding, 4> kPaddings{{kDenseRows, {true, 0}, {}, {true, 512}}};
constexpr int64_t kDefaultPadding = 2;

// One decision serves all of a stage's prefetches of a kind. Their default distances are equal.
void choose_distance(Sketch& sketch, StageId stage, std::vector<step::Prefetch> prefetches, PrefetchKind kind) {
  std::erase_if(prefetches, [&](const step::Prefetch& prefetch) { return prefetch.kind != kind; });
  if (prefetches.empty()) return;
  const int64_t usual = prefetches.front().distance;
  const int64_t distance = kind == PrefetchKind::Rows
                               ? sketch.decide({stage, DecisionKind::PrefetchRows}, {0, usual / 2, 2 * usual}, usual)
                               : sketch.decide({stage, DecisionKind::PrefetchResults}, {0}, usual);
  if (distance == usual) return;
  for (step::Prefetch& prefetch : prefetches) {
    prefetch.distance = distance;
    sketch.apply(prefetch);
  }
}

}  // namespace

step::ComputeAt choose_padding(Sketch& sketch, step::ComputeAt step) {
  const State& state = sketch.state();
  const Result<Shape> shape = region_shape(state, step);
  if (!shape) return step;
  const Tensor& tensor = state.dag.tensor(state.stage(step.stage).store.tensor);
  // Only paddings that give this region other strides are worth a trial.
  std::vector<Strides> offered{region_strides(tensor, *shape, kPaddings[kDefaultPadding])};
  std::vector<int64_t> options;
  for (int64_t option = 0; option < std::ssize(kPaddings); ++option) {
    const Strides strides = region_strides(tensor, *shape, kPaddings[option]);
    if (std::ranges::count(offered, strides) > 0) continue;
    offered.push_back(strides);
    options.push_back(option);
  }
  step.padding = kPaddings[sketch.decide({step.stage, DecisionKind::Padding}, options, kDefaultPadding)];
  return step;
}

void choose_direct_prefetches(Sketch& sketch) {
  for (const StageId stage : sketch.state().order) {
    const std::vector<step::Prefetch> defaults = default_prefetches(sketch.state(), stage);
    for (const PrefetchKind kind : {PrefetchKind::Rows, PrefetchKind::Results})
      choose_distance(sketch, stage, defaults, kind);
  }
}

}  // namespace tilesmith
