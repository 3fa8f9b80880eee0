#include "loops/common_packing.h"

#include <algorithm>
#include <ranges>

namespace tilesmith {
namespace {

// Innermost first: the sums' axes as their loops go, then the vector's, then the others.
std::vector<int> axis_order(const State& state, const step::Pack& pack) {
  const Stage& stage = state.stage(pack.stage);
  const Nest& nest = state.nest(pack.stage);
  std::vector<int> order;
  const auto add = [&](int axis) {
    if (depends_on(packed_load(state, pack).access, axis) && std::ranges::count(order, axis) == 0)
      order.push_back(axis);
  };
  for (const Loop& loop : nest.loops | std::views::reverse) {
    if (stage.axes[loop.ref.axis].reduction && loop.count > 1) add(loop.ref.axis);
  }
  if (const Loop* vector = nest.loop_of(LoopKind::Vector)) add(vector->ref.axis);
  for (int axis = static_cast<int>(stage.axes.size()); axis-- > 0;) add(axis);
  return order;
}

}  // namespace

std::optional<std::pair<Affine, int64_t>> common_packing(const State& state, const step::Pack& pack) {
  const Stage& stage = state.stage(pack.stage);
  const Nest& nest = state.nest(pack.stage);
  const std::vector<Loop> loops = packed_loops(state, pack);
  const auto is_in_tile = [&](const Loop& loop) {
    return loop.in_registers() && (loop.kind != LoopKind::Unrolled || !stage.axes[loop.ref.axis].reduction);
  };
  Affine offset;
  int64_t elements = 1;
  std::vector<int64_t> widths(stage.axes.size(), 1);
  for (const Loop& loop : loops | std::views::reverse | std::views::filter(is_in_tile)) {
    offset.add(Affine::variable(loop.counter), elements);
    elements *= loop.count;
    widths[loop.ref.axis] *= loop.count;
  }
  for (const int axis : axis_order(state, pack)) {
    Affine position = nest.origins[axis];
    for (const Loop& loop : loops) {
      if (loop.ref.axis == axis && !is_in_tile(loop)) position.add(Affine::variable(loop.counter), loop.stride);
    }
    if (position.constant() != 0) return std::nullopt;
    for (const auto [counter, step] : position.terms()) {
      if (step < 0 || step % widths[axis] != 0) return std::nullopt;
      offset.add(Affine::variable(counter), step / widths[axis] * elements);
    }
    elements *= ceil_div(stage.axes[axis].extent, widths[axis]);
  }
  return std::pair(offset, elements);
}

}  // namespace tilesmith
