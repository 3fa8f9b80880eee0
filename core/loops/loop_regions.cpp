// A counted loop runs only where there is work: inside the stage's region, inside the axis, and short of padding that
// adds nothing. With 10 outputs in tiles of 4, for Y[i] = sum(r < 3) pad(X[i + r - 1], 0):
//
//   for i.0 in 0..3:            for i0 in 0..3:
//     for i.1 in 0..4:     ->     for i1 in 0..4 where 4 i0 + i1 in 0..10:
//       for r in 0..3:              for r in 0..3 where 4 i0 + i1 + r - 1 in 0..10:
//
// Each `where` is a clamp on the loop's ends, and no test in its body. The builder drops those that always hold.
#include "loops/loop_regions.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <string>

#include "loops/tile_prefetch.h"
#include "schedule/text.h"

namespace tilesmith {
namespace {

using Clamps = std::vector<ir::For::Clamp>;

ir::For::Clamp clamp_of(const Guard& at_first, int64_t step) { return {at_first.value, step, at_first.extent}; }

// An attached stage's region may hang over either end of the axis.
Clamps inside_region(const NestWalk& walk, const Cursor& at, const Loop& loop) {
  const int axis = loop.ref.axis;
  Clamps clamps{{at.axes[axis] - walk.origins[axis], loop.stride, walk.nest.extents[axis]}};
  if (const Axis& own = walk.stage.axes[axis]; own.varies()) {
    if (walk.covers_axis(axis)) clamps.clear();
    clamps.push_back(clamp_of(ir::not_negative(at.axes[axis] + (loop.stride - 1)), loop.stride));
    clamps.push_back(clamp_of(ir::negative(at.axes[axis] - walk.builder.size(own.varying)), loop.stride));
    return clamps;
  }
  if (walk.origins[axis] != 0) {
    clamps.push_back({at.axes[axis] + (loop.stride - 1), loop.stride, walk.stage.axes[axis].extent + loop.stride - 1});
  }
  return clamps;
}

// Where padding adds nothing to a reduction, the last loop to move a guard stops short of it.
void skip_padding(const NestWalk& walk, const Cursor& at, size_t position, Clamps& clamps) {
  const Stage& stage = walk.stage;
  const std::vector<Loop>& loops = walk.nest.loops;
  const Loop& loop = loops[position];
  if (loop.stride > 1) return;
  const auto moves_later = [&](const Affine::Term& term) {
    return (term.variable != loop.ref.axis && walk.tile_size(term.variable) > 1) ||
           std::any_of(loops.begin() + position + 1, loops.end(),
                       [&](const Loop& inner) { return inner.ref.axis == term.variable && inner.count > 1; });
  };
  const std::optional<NarrowOperands> narrow = narrow_operands(stage);
  std::span<const Expr> factors = stage.reducer == Op::Add ? factors_of(stage.body) : std::span<const Expr>();
  if (narrow) factors = *narrow;
  for (const Expr& part : factors.empty() ? std::span(&stage.body, 1) : factors) {
    const auto* load = part.as<Load>();
    if (!load || load->fill != (narrow ? Scalar{} : identity_of(*stage.reducer, part.dtype()))) continue;
    for (const Guard& guard : load->access.guards) {
      const int64_t step = guard.value.coefficient(loop.ref.axis);
      if (step == 0 || std::ranges::any_of(guard.value.terms(), moves_later)) continue;
      const Affine first = guard.value.substitute(at.axes);
      const Affine rising = step > 0 ? first : walk.builder.size(guard.size()) - 1 - first;
      for (const Guard& end : walk.builder.conditions({rising, guard.extent, guard.varying})) {
        clamps.push_back(clamp_of(end, std::abs(step)));
      }
    }
  }
}

void enter_loop(const NestWalk& walk, Cursor at, size_t position, const Affine& counter, const Continuation& next) {
  const Loop& loop = walk.nest.loops[position];
  walk.context.counters[loop.counter] = counter;
  at.axes[loop.ref.axis].add(counter, loop.stride);
  prefetch_packed(walk, position);
  next(at);
}

}  // namespace

void open_loop(const NestWalk& walk, const Cursor& at, size_t position, const Continuation& next) {
  const Loop& loop = walk.nest.loops[position];
  const auto enter = [&](const Affine& counter) { enter_loop(walk, at, position, counter, next); };
  if (loop.count == 1) return enter(0);

  const PhaseBuilder::Inside inside(walk.builder, {walk.id, loop.counter});
  Clamps clamps = inside_region(walk, at, loop);
  const std::string name = loop_name(walk.context.state, walk.id, loop.ref);
  if (loop.kind == LoopKind::Parallel) {
    const Axis& axis = walk.stage.axes[loop.ref.axis];
    const bool follows_size = axis.varies() && loop.ref.level == 0;
    const Affine counter =
        walk.builder.parallel_counter(name, follows_size ? ceil_div(axis.varying, loop.stride) : loop.count);
    std::vector<Guard> conditions;
    for (const ir::For::Clamp& clamp : clamps)
      conditions.push_back({clamp.origin + counter * clamp.step, clamp.extent});
    return walk.builder.branch(std::move(conditions), [&] { enter(counter); });
  }
  if (position >= walk.block) skip_padding(walk, at, position, clamps);
  walk.builder.loop(name, loop.count, std::move(clamps), enter);
}

void open_loop_in_runs(const NestWalk& walk, const Cursor& at, size_t position, int64_t iterations,
                       const Continuation& next, const PhaseBuilder::Body& after_run) {
  const Loop& loop = walk.nest.loops[position];
  const PhaseBuilder::Inside inside(walk.builder, {walk.id, loop.counter});
  Clamps clamps = inside_region(walk, at, loop);
  skip_padding(walk, at, position, clamps);
  Clamps runs;
  if (const Axis& axis = walk.stage.axes[loop.ref.axis]; axis.varies()) {
    runs = {clamp_of(ir::negative(at.axes[loop.ref.axis] - walk.builder.size(axis.varying)), loop.stride * iterations)};
  }
  clamps.push_back({0, 1, loop.count});
  const std::string name = loop_name(walk.context.state, walk.id, loop.ref);
  walk.builder.loop(name + ".run", ceil_div(walk.iterations(loop), iterations), runs, [&](const Affine& run) {
    const Affine first = run * iterations;
    for (ir::For::Clamp& clamp : clamps) clamp.origin.add(first, clamp.step);
    walk.builder.loop(name, iterations, clamps,
                      [&](const Affine& counter) { enter_loop(walk, at, position, first + counter, next); });
    after_run();
  });
}

}  // namespace tilesmith
