#include "loops/tile_edges.h"

#include <algorithm>

namespace tilesmith {
namespace {

using Emit = std::function<void(const Affine&, Interval)>;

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

}  // namespace

void for_each_tile_version(PhaseBuilder& builder, const TileAxis& axis, const Emit& emit) {
  const int64_t rest = axis.region % axis.size;
  if (rest == 0) return place(builder, axis, axis.start, axis.size, emit);
  const int64_t last = axis.region - rest;
  builder.branch(
      {{axis.start - axis.origin, last - axis.size + 1}}, [&] { place(builder, axis, axis.start, axis.size, emit); },
      [&] { place(builder, axis, axis.origin + last, rest, emit); });
}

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
    found.push_back({Affine::variable(0) * step + rest.low, guard.extent - (rest.high - rest.low)});
  }
  return found;
}

}  // namespace tilesmith
