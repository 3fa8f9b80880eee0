#include "cost/features.h"

#include <algorithm>
#include <cmath>

#include "cost/estimate.h"
#include "schedule/prefetches.h"

namespace tilesmith {
namespace {

constexpr double kFinestShare = 256;  // counts down to the work over this are told apart

double scaled(double value) { return std::log2(1 + value); }

// The sums over all stages but the main one.
StageCost sum_of_others(const std::vector<StageCost>& costs, const StageCost& main) {
  StageCost sum{.lane_use = 0, .invocations = 0, .thread_use = 0};
  for (const StageCost& cost : costs) {
    if (&cost == &main) continue;
    sum.cycles += cost.cycles;
    sum.flops += cost.flops;
    sum.stores += cost.stores;
    sum.gathers += cost.gathers;
    sum.l2_traffic += cost.l2_traffic;
    sum.invocations = std::max(sum.invocations, cost.invocations);
    sum.lane_use += cost.lane_use * cost.cycles;
    sum.thread_use += cost.thread_use * cost.cycles;
    sum.tile_instructions = std::max(sum.tile_instructions, cost.tile_instructions);
  }
  sum.lane_use /= std::max(1.0, sum.cycles);
  sum.thread_use /= std::max(1.0, sum.cycles);
  return sum;
}

// Summed over the stages.
double prefetch_distances(const State& state, PrefetchKind kind) {
  double sum = 0;
  for (const StageId id : state.order) {
    for (const step::Prefetch& prefetch : direct_prefetches(state, id))
      sum += prefetch.kind == kind ? static_cast<double>(prefetch.distance) : 0;
  }
  return sum;
}

// How much of the regions' memory is gaps.
double padded_share(const State& state) {
  double used = 0, spanned = 0;
  for (const StageId id : state.order) {
    const std::optional<Attachment>& region = state.nest(id).attachment;
    if (!region) continue;
    used += static_cast<double>(element_count(region->shape));
    spanned += static_cast<double>(element_span(region->shape, region->strides));
  }
  return spanned > 0 ? 1 - used / spanned : 0;
}

}  // namespace

Features features_of(const State& state, const Target& target, bool cold_weights) {
  const std::vector<StageCost> costs = stage_costs(state, target, cold_weights);
  Features features{.analytic_ms = analytic_ms(costs, target)};
  if (costs.empty()) return features;
  features.stage_cycles.resize(state.nests.size());
  for (const StageCost& cost : costs) features.stage_cycles[cost.stage.index()] = static_cast<float>(cost.cycles);

  const StageCost& main = *std::ranges::max_element(costs, {}, &StageCost::flops);
  const StageCost others = sum_of_others(costs, main);
  features.flops = main.flops + others.flops;
  const double work = std::max({1.0, main.arithmetic, main.stores});
  const auto per_work = [&](double count) { return scaled(kFinestShare * count / work); };
  const auto at_root = [&](const StageCost& cost) { return !state.nest(cost.stage).attachment; };

  const double values[] = {std::log2(features.analytic_ms),
                           scaled(features.flops),
                           cold_weights ? 1.0 : 0.0,
                           static_cast<double>(costs.size()),
                           static_cast<double>(std::ranges::count_if(costs, at_root)),
                           per_work(main.cycles),
                           per_work(main.core_cycles),
                           per_work(main.loads),
                           per_work(main.gathers),
                           per_work(main.guarded_loads),
                           per_work(main.stores),
                           main.vectors,
                           main.rows,
                           main.rows * main.vectors,
                           scaled(main.reduction_unroll),
                           main.lane_use,
                           main.tile_fill,
                           main.registers - target.vector_registers(),
                           scaled(main.tile_instructions),
                           scaled(main.inner_trips),
                           scaled(main.block_trips),
                           scaled(main.reduction_passes),
                           per_work(main.l1_traffic),
                           per_work(main.l2_traffic),
                           per_work(main.constant_traffic),
                           per_work(main.constant_bytes),
                           scaled(main.constant_bytes),
                           scaled(main.constant_run),
                           per_work(main.packed_bytes),
                           static_cast<double>(state.nest(main.stage).packs.size()),
                           per_work(main.prefetches),
                           scaled(main.prefetch_distance),
                           scaled(main.invocations),
                           scaled(main.chunks),
                           main.thread_use,
                           scaled(main.shared_bytes),
                           per_work(others.cycles),
                           per_work(others.stores),
                           per_work(others.gathers),
                           per_work(others.l2_traffic),
                           scaled(others.invocations),
                           others.lane_use,
                           others.thread_use,
                           scaled(others.tile_instructions),
                           scaled(prefetch_distances(state, PrefetchKind::Rows)),
                           prefetch_distances(state, PrefetchKind::Results),
                           padded_share(state)};
  static_assert(std::size(values) == Features::kCount);
  std::ranges::transform(values, features.values.begin(), [](double value) { return static_cast<float>(value); });
  return features;
}

}  // namespace tilesmith
