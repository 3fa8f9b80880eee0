#include "loops/tile_prefetch.h"

#include <algorithm>
#include <ranges>

namespace tilesmith {
namespace {

constexpr int64_t kLine = 64;
constexpr int64_t kMostPrefetchedLines = 8;          // in one step of the innermost loop
constexpr int64_t kSmallestTensorBytes = 256 << 10;  // a smaller one is likely in the second-level cache already
constexpr int64_t kShortestSum = 16;
constexpr int64_t kDistantRowBytes = 1024;
constexpr int64_t kRowsAhead = 8;

bool may_be_far(const State& state, const Access& access) {
  const Tensor& tensor = state.dag.tensor(access.tensor);
  if (!access.is_affine() || state.is_constant(access.tensor) || tensor.span_bytes() < kSmallestTensorBytes)
    return false;
  return tensor.role != Role::Temporary || !state.nest(state.writers(access.tensor).at(0)).attachment;
}

void prefetch(PhaseContext& context, Point& point, const Access& access, int64_t elements_ahead) {
  const ir::Address place = point.address(access);
  if (place.lane_step == 1) context.builder.prefetch(place.memory, place.offset + elements_ahead);
}

}  // namespace

void prefetch_packed(const NestWalk& walk, size_t position) {
  const std::vector<Loop>& loops = walk.nest.loops;
  const auto counted = [](const Loop& loop) { return !loop.in_registers() && loop.count > 1; };
  if (!counted(loops[position]) || std::any_of(loops.begin() + position + 1, loops.end(), counted)) return;
  for (const step::Prefetch& step : walk.nest.prefetches) {
    const PackedView& copy = *walk.packs.at(step.tensor);
    const size_t first = *walk.nest.position(step.loop);
    int64_t share = copy.offset.coefficient(loops[first].counter);
    if (share == 0 || first > position) continue;
    Affine offset = copy.offset + share * step.distance;
    for (size_t p = first + 1; p < loops.size(); ++p) {
      const Affine counter = Affine::variable(loops[p].counter);
      offset.add(counter, -copy.offset.coefficient(loops[p].counter));
      if (p <= position && loops[p].count > 1) offset.add(counter, share = ceil_div(share, loops[p].count));
    }
    const int64_t line = kLine / byte_size(copy.memory.dtype);
    for (int64_t part = 0; part < std::min(share, kMostPrefetchedLines * line); part += line) {
      walk.builder.prefetch(walk.builder.memory(copy.memory), offset.substitute(walk.context.counters) + part);
    }
  }
}

void prefetch_tile_end(PhaseContext& context, const Stage& stage, Point& point) {
  if (stage.reduction_size() < kShortestSum) return;
  if (may_be_far(context.state, stage.store)) prefetch(context, point, stage.store, 0);
  visit(stage.epilogue, [&](const Expr& part) {
    const auto* load = part.as<Load>();
    if (load != nullptr && may_be_far(context.state, load->access)) prefetch(context, point, load->access, 0);
  });
}

void prefetch_later_row(PhaseContext& context, const Stage& stage, const std::vector<Loop>& loops, Point& point) {
  for (const Load* load : stage.loads()) {
    if (!may_be_far(context.state, load->access)) continue;
    const Tensor& tensor = context.state.dag.tensor(load->access.tensor);
    const Affine offset = flat_offset(tensor, load->access);
    int64_t covered = 1;  // by the loops inside
    for (const Loop& loop : loops | std::views::reverse) {
      const int64_t step = loop.stride * offset.coefficient(loop.ref.axis);
      if (loop.count == 1 || step == 0) continue;
      if (step > covered && step * byte_size(tensor.dtype) >= kDistantRowBytes) {
        if (covered * byte_size(tensor.dtype) <= kDistantRowBytes)
          prefetch(context, point, load->access, kRowsAhead * step);
        break;
      }
      covered = std::max(covered, step * loop.count);
    }
  }
}

}  // namespace tilesmith
