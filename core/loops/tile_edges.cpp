// The code of a register tile is split by where the tile lies, so that in each version the valid part of the tile, and
// mostly the guards too, are known at compile time. With 14 outputs in tiles of 4, for Y[i] = pad(X[i - 1], 0):
//
//   for i.0 in 0..4:                     for i0 in 0..4:
//     unrolled for i.1 in 0..4:    ->      if i0 in 1..3:  positions 0 to 3 from 4 i0, with no guard
//                                          elif i0 == 0:   positions 0 to 3 from 0, so X[-1] is the literal 0
//                                          else:           positions 0 and 1 from 12
#include "loops/tile_edges.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "loops/varying_edges.h"
#include "schedule/widening_pack.h"

namespace tilesmith {
namespace {

// One axis of a register tile.
struct TileAxis {
  Affine origin;  // of the stage's region
  Affine start;
  int64_t size = 1;
  int64_t region = 1;
  int64_t extent = 1;         // of the whole axis
  std::vector<Guard> guards;  // in variable 0, a position on the axis; versions are made for these where that is cheap
};

using Emit = std::function<void(const Affine& start, Interval valid)>;

// At each end of an axis. With more, they share one version that tests the guards as it runs.
constexpr size_t kMostGuardVersions = 2;
// A spatial axis this short, such as a transposed convolution's phase, only shifts a guard, as a window's tap does.
constexpr int64_t kLongestPhase = 2;

// The starts at which a tile of `size` lies inside the axis and passes the guards.
Interval interior(const TileAxis& axis, int64_t size) {
  Interval inside{0, axis.extent - 1};
  for (const Guard& guard : axis.guards) {
    const int64_t step = guard.value.coefficient(0);
    const int64_t base = step > 0 ? guard.value.constant() : guard.extent - 1 - guard.value.constant();
    inside.low = std::max(inside.low, ceil_div(-base, std::abs(step)));
    inside.high = std::min(inside.high, floor_div(guard.extent - 1 - base, std::abs(step)));
  }
  return {inside.low, std::max(inside.high - size + 1, inside.low - 1)};
}

std::optional<std::vector<int64_t>> edge_starts(const PhaseBuilder& builder, const TileAxis& axis, const Affine& start,
                                                int64_t size, Interval inside, size_t most) {
  auto before = builder.values_within(start, {1 - size, std::min(inside.low, axis.extent) - 1}, most);
  const auto after = builder.values_within(start, {inside.high + 1, axis.extent - 1}, most);
  if (!before || !after) return std::nullopt;
  before->insert(before->end(), after->begin(), after->end());
  return before;
}

void place(PhaseBuilder& builder, const TileAxis& axis, const Affine& start, int64_t size, const Emit& emit) {
  const Interval inside = interior(axis, size);
  const auto edges =
      edge_starts(builder, axis, start, size, inside, axis.guards.empty() ? SIZE_MAX : kMostGuardVersions);
  const std::function<void(size_t)> from_edge = [&](size_t next) {
    if (!edges)
      return place(builder, {axis.origin, axis.start, axis.size, axis.region, axis.extent}, start, size, emit);
    if (next == edges->size()) return;
    const int64_t at = (*edges)[next];
    builder.branch(
        {{start - at, 1}}, [&] { emit(at, {std::max<int64_t>(-at, 0), std::min(size, axis.extent - at) - 1}); },
        [&] { from_edge(next + 1); });
  };
  const auto whole = [&] { emit(start, {0, size - 1}); };
  const bool never_inside = builder.values_within(start, inside, 0).has_value();
  if (never_inside) return from_edge(0);
  builder.branch({{start - inside.low, inside.high - inside.low + 1}}, whole, [&] { from_edge(0); });
}

// The last tile of a region may be shorter than the rest.
void cut_by_region(PhaseBuilder& builder, const TileAxis& axis,
                   const std::function<void(const Affine&, int64_t)>& tile) {
  const int64_t rest = axis.region % axis.size;
  if (rest == 0) return tile(axis.start, axis.size);
  const int64_t last = axis.region - rest;
  builder.branch(
      {{axis.start - axis.origin, last - axis.size + 1}}, [&] { tile(axis.start, axis.size); },
      [&] { tile(axis.origin + last, rest); });
}

// A packed copy holds its padding, so its accesses have none.
std::vector<Guard> access_guards(const NestWalk& walk) {
  std::vector<Guard> guards;
  for (const Load* load : walk.stage.loads()) {
    if (walk.packs.contains(load->access.tensor)) continue;
    guards.insert(guards.end(), load->access.guards.begin(), load->access.guards.end());
  }
  guards.insert(guards.end(), walk.stage.store.guards.begin(), walk.stage.store.guards.end());
  return guards;
}

// The guards that depend on one spatial axis alone, as conditions on it that make them hold throughout the reduction.
std::vector<Guard> guards_along(const Stage& stage, const std::vector<Guard>& guards, int axis) {
  std::vector<Interval> ranges = stage.axis_ranges();
  ranges[axis] = {0, 0};
  const auto is_other = [&](const Affine::Term& term) {
    const Axis& other = stage.axes[term.variable];
    return term.variable != axis && !other.reduction && other.extent > kLongestPhase;
  };
  std::vector<Guard> found;
  for (const Guard& guard : guards) {
    const int64_t step = guard.value.coefficient(axis);
    if (step == 0 || std::ranges::any_of(guard.value.terms(), is_other)) continue;
    const Interval rest = guard.value.bounds(ranges);
    found.push_back(Guard::below(Affine::variable(0) * step + rest.low, guard.size() - (rest.high - rest.low)));
  }
  return found;
}

void place_from(const NestWalk& walk, const Cursor& at, int axis, const Continuation& next) {
  if (axis == std::ssize(walk.stage.axes)) return next(at);
  // A pack's copy leaves alone the axes that the pack does not depend on.
  const bool unused = walk.destination != nullptr && !changes_along(walk.stage.body, axis);
  if (walk.stage.axes[axis].reduction || unused) return place_from(walk, at, axis + 1, next);
  for_each_version(walk, at, axis, [&](const Cursor& placed) { place_from(walk, placed, axis + 1, next); });
}

}  // namespace

void for_each_version(const NestWalk& walk, const Cursor& at, int axis, const Continuation& next) {
  const Axis& own = walk.stage.axes[axis];
  TileAxis tile{walk.origins[axis], at.axes[axis], walk.tile_size(axis), walk.nest.extents[axis], own.extent};
  if (tile.size > 1 && !own.reduction) tile.guards = guards_along(walk.stage, access_guards(walk), axis);
  if (own.varies() && walk.covers_axis(axis)) tile.region = tile.size;  // the size alone ends it
  cut_by_region(walk.builder, tile, [&](const Affine& first, int64_t size) {
    Cursor placed = at;
    placed.axes[axis] = first;
    if (own.varies()) return for_each_varying_version(walk, placed, axis, size, tile.guards, next);
    place(walk.builder, tile, first, size, [&](const Affine& start, Interval valid) {
      placed.axes[axis] = start;
      placed.valid[axis] = valid;
      next(placed);
    });
  });
}

void for_each_spatial_version(const NestWalk& walk, const Cursor& at, const Continuation& next) {
  place_from(walk, at, 0, next);
}

}  // namespace tilesmith
