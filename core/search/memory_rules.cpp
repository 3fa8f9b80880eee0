#include "search/memory_rules.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "schedule/prefetches.h"
#include "schedule/regions.h"
#include "search/decisions.h"
#include "search/stage_profile.h"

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

// A transform touches a little of many rows, which no core's own prefetchers follow. So each tile fetches a later one.
void choose_tiles_ahead(Sketch& sketch, StageId id) {
  const State& state = sketch.state();
  const std::vector<TensorId> tensors = state.stage(id).reducer ? distant_tensors(state, id) : std::vector<TensorId>();
  if (tensors.empty()) return;
  const StageProfile profile(state, id);
  if (!profile.has_table) return;
  const Affine stored = flat_offset(state.dag.tensor(profile.store.access.tensor), profile.store.access);
  std::optional<LoopRef> next_tile;
  for (int axis = 0; axis < std::ssize(profile.extents); ++axis) {
    const Axis& own = profile.stage.axes[axis];
    if (own.reduction || own.extent == 1 || profile.in_table[axis] || stored.coefficient(axis) == 1) continue;
    if (!next_tile || stored.coefficient(axis) < stored.coefficient(next_tile->axis)) next_tile = LoopRef{axis, 0};
  }
  if (!next_tile) return;
  for (const Loop& loop : state.nest(id).loops) {
    if (loop.ref.axis == next_tile->axis && loop.stride == 1) next_tile = loop.ref;
  }
  const auto outgrows_cache = [&](TensorId tensor) {
    return state.dag.tensor(tensor).span_bytes() > sketch.target().l2_bytes;
  };
  const bool repays = std::ranges::any_of(tensors, outgrows_cache);
  const int64_t distance = sketch.decide({id, DecisionKind::PrefetchRows}, {0, 1, 2}, repays ? 1 : 0);
  if (distance == 0) return;
  for (const TensorId tensor : tensors)
    sketch.apply(step::Prefetch{id, tensor, *next_tile, distance, PrefetchKind::Rows});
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

void choose_direct_prefetches(Sketch& sketch, StageId stage) {
  const std::vector<step::Prefetch> defaults = default_prefetches(sketch.state(), stage);
  for (const PrefetchKind kind : {PrefetchKind::Rows, PrefetchKind::Results})
    choose_distance(sketch, stage, defaults, kind);
  if (defaults.empty()) choose_tiles_ahead(sketch, stage);
}

}  // namespace tilesmith
