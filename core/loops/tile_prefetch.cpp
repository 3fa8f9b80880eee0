// A prefetch step says what to fetch and how far ahead. This file only finds the addresses:
//
//   prefetch C B at j.0 1         in each of the n iterations of the innermost loop, an nth of the next block of B
//   prefetch C Y results 1   ->   before each accumulator's sum, the place of its store to Y
//   prefetch D X rows at i 8      beside each read of X[i, j : j + 8], X[i + 8, j]
#include "loops/tile_prefetch.h"

#include <algorithm>
#include <vector>

namespace tilesmith {
namespace {

constexpr int64_t kLine = 64;
constexpr int64_t kMostPrefetchedLines = 8;  // in one step of the innermost loop, which bounds its code
constexpr int64_t kShareAtSmallerSizes = 2;  // times the typical share: fewer iterations must each fetch more

Size trips(const NestWalk& walk, const Loop& loop) {
  const Axis& axis = walk.stage.axes[loop.ref.axis];
  return axis.varies() ? min(loop.count, ceil_div(axis.varying, loop.stride)) : loop.count;
}

const step::Prefetch* prefetch_of(const NestWalk& walk, const Access& access, PrefetchKind kind) {
  const auto found = std::ranges::find_if(
      walk.direct, [&](const step::Prefetch& step) { return step.tensor == access.tensor && step.kind == kind; });
  return found != walk.direct.end() && access.is_affine() ? &*found : nullptr;
}

// One line stands for a vector, so its lanes must be adjacent.
void prefetch_vector(const NestWalk& walk, Point& point, const Access& access) {
  const ir::Address place = point.address(access);
  if (place.lane_step == 1) walk.builder.prefetch(place);
}

}  // namespace

void prefetch_packed(const NestWalk& walk, size_t position) {
  const std::vector<Loop>& loops = walk.nest.loops;
  const auto counted = [](const Loop& loop) { return !loop.in_registers() && loop.count > 1; };
  if (!counted(loops[position]) || std::any_of(loops.begin() + position + 1, loops.end(), counted)) return;
  for (const step::Prefetch& step : walk.nest.prefetches) {
    const PackedView& copy = walk.context.storage.packed({walk.id, step.tensor});
    const size_t first = *walk.nest.position(step.loop);
    Size share = copy.offset.coefficient(loops[first].counter);
    if (share == 0 || first > position) continue;
    Affine offset = copy.offset + share.fixed() * step.distance;
    std::vector<std::pair<Size, Affine>> spread;
    for (size_t p = first + 1; p < loops.size(); ++p) {
      const Affine counter = Affine::variable(loops[p].counter);
      offset.add(counter, -copy.offset.coefficient(loops[p].counter));
      if (p > position || loops[p].count == 1) continue;
      share = ceil_div(share, trips(walk, loops[p]));
      if (share.is_fixed()) {
        offset.add(counter, share.fixed());
      } else {
        spread.emplace_back(share, counter.substitute(walk.context.counters));
      }
    }
    const int64_t line = kLine / byte_size(copy.memory.dtype);
    const int64_t end = std::min({share.high(), kShareAtSmallerSizes * share.typical(), kMostPrefetchedLines * line});
    for (int64_t part = 0; part < end; part += line) {
      walk.builder.prefetch(
          ir::Prefetch{walk.builder.memory(copy.memory), offset.substitute(walk.context.counters) + part, {}, spread});
    }
  }
}

void prefetch_results(const NestWalk& walk, Point& point) {
  const auto prefetch = [&](const Access& access) {
    if (prefetch_of(walk, access, PrefetchKind::Results) != nullptr) prefetch_vector(walk, point, access);
  };
  prefetch(walk.stage.store);
  visit(walk.stage.epilogue, [&](const Expr& part) {
    const auto* load = part.as<Load>();
    if (load != nullptr && !walk.packs.contains(load->access.tensor)) prefetch(load->access);
  });
}

void prefetch_rows(const NestWalk& walk, const Cursor& at, bool of_results) {
  if (walk.direct.empty()) return;
  const Nest& reader = walk.context.state.nest(walk.id);  // a pack's copy has only some of its loops
  const auto prefetch = [&](const Access& access) {
    const step::Prefetch* step = prefetch_of(walk, access, PrefetchKind::Rows);
    if (step == nullptr || walk.packs.contains(step->tensor) || !depends_on(access, step->loop.axis)) return;
    Cursor later = at;
    later.axes[step->loop.axis] += step->distance * reader.loops[*reader.position(step->loop)].stride;
    Point point = walk.point(later);
    prefetch_vector(walk, point, access);
  };
  if (of_results) prefetch(walk.stage.store);
  visit(of_results ? walk.stage.epilogue : walk.stage.body, [&](const Expr& part) {
    if (const auto* load = part.as<Load>()) prefetch(load->access);
  });
}

}  // namespace tilesmith
