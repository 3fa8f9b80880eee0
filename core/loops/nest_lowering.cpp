// A nest is lowered by one walk down its loops (nest_walk.h). This file walks the outer ones, and puts in each the
// producers and packs that steps placed there. A pack's copy is lowered as a stage of its own.
//
//   tile D i 5                     for i0 in 0..2:
//   compute_at C D i.0               the nest of C, over the region that this iteration reads
//   pack D B at i.0          ->      the nest that copies B
//                                    for i1 in 0..5, for j:
//                                      each version of the register tile of D
#include "loops/nest_lowering.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "loops/accumulators.h"
#include "loops/loop_regions.h"
#include "loops/register_block.h"
#include "loops/sum_plan.h"
#include "loops/tile_edges.h"
#include "loops/transposes.h"
#include "schedule/widening_pack.h"

namespace tilesmith {
namespace {

constexpr int64_t kPackItems = 64;  // enough for the threads to share a copy evenly

void lower_copy(PhaseContext& context, const step::Pack& pack, const std::optional<std::vector<Affine>>& axes);

void lower_block(const NestWalk& walk, const Cursor& at) {
  const SumPlan plan = plan_sums(walk);
  for_each_spatial_version(walk, at, [&](const Cursor& placed) {
    walk.builder.forget_values();
    for_each_copy(walk, placed, walk.block, walk.sums, [&](const Cursor& tile) {
      walk.stage.reducer ? lower_reduction_tile(walk, plan, tile) : lower_elementwise_tile(walk, tile);
    });
  });
}

void lower_outer_loops(const NestWalk& walk, const Cursor& at, size_t position) {
  if (position == walk.block) return lower_block(walk, at);
  open_loop(walk, at, position, [&](const Cursor& inner) {
    const LoopRef loop = walk.nest.loops[position].ref;
    if (walk.destination == nullptr) {
      for (const StageId producer : walk.context.state.attached_at(walk.id, loop)) lower_stage(walk.context, producer);
    }
    for (const step::Pack& pack : walk.nest.packs) {
      if (pack.loop == loop) lower_copy(walk.context, pack, inner.axes);
    }
    lower_outer_loops(walk, inner, position + 1);
  });
}

void lower_nest(const NestWalk& walk, const std::vector<Affine>& start) {
  Cursor at{start};
  at.valid.resize(start.size());
  at.offsets.resize(start.size());
  at.shifts.resize(start.size());
  lower_outer_loops(walk, at, 0);
}

// A copy has no sum, so one of a vector and the Dot loop inside it is counted. Steps that are adjacent in the source
// move as one word.
void place_dot_loop(const State& state, const step::Pack& pack, bool ahead_of_time, std::vector<Loop>& loops) {
  if (loops.empty() || loops.back().kind != LoopKind::Dot) return;
  const Affine offset = flat_offset(state.dag.tensor(pack.tensor), packed_load(state, pack).access);
  const auto vector = std::ranges::find(loops, LoopKind::Vector, &Loop::kind);
  if (vector != loops.end() && (ahead_of_time || offset.coefficient(loops.back().ref.axis) != 1)) {
    return std::swap(*vector, loops.back());
  }
  if (vector != loops.end()) vector->kind = LoopKind::Serial;
  loops.back().kind = LoopKind::Vector;
}

// Where a copy's lanes lie apart in the source, it takes a few adjacent elements for each at once: see transposes.h.
// Returns the position of the first loop that must stay in registers.
size_t unroll_to_transpose(PhaseContext& context, const Stage& stage, std::vector<Loop>& loops, PackedView& copy) {
  const Access& source = stage.body.as<Load>()->access;
  const Affine offset = flat_offset(context.state.dag.tensor(source.tensor), source);
  if (loops.empty() || loops.back().kind != LoopKind::Vector ||
      !may_transpose(stage.body.dtype(), loops.back().count, offset.coefficient(loops.back().ref.axis))) {
    return loops.size();
  }
  const auto is_adjacent = [&](const Loop& loop) {
    return offset.coefficient(loop.ref.axis) == 1 && !stage.axes[loop.ref.axis].varies();
  };
  const auto innermost = std::find_if(loops.rbegin(), loops.rend(), is_adjacent);
  const int axis = innermost != loops.rend() ? innermost->ref.axis : -1;
  std::vector<Loop> block;
  for (int64_t wanted = kTransposedBlock, p = std::ssize(loops) - 1; wanted > 1 && p >= 0; --p) {
    Loop& loop = loops[p];
    if (loop.ref.axis != axis) continue;
    Loop inner = loop;
    inner.kind = LoopKind::Unrolled;
    if (loop.count <= wanted) {
      loops.erase(loops.begin() + p);
    } else if (loop.ref.level == 0 || loop.count % wanted == 0) {
      inner.count = wanted;
      inner.counter = static_cast<int>(context.counters.size());
      context.counters.emplace_back();
      const int64_t step = copy.offset.coefficient(loop.counter);
      copy.offset.add(Affine::variable(loop.counter) * (wanted - 1) + Affine::variable(inner.counter), step);
      loop.count = ceil_div(loop.count, wanted);
      loop.stride *= wanted;
    } else {
      break;
    }
    block.insert(block.begin(), inner);
    wanted = ceil_div(wanted, inner.count);
  }
  loops.insert(loops.end() - 1, block.begin(), block.end());
  return loops.size() - 1 - block.size();
}

// With no `axes`, the copy has a phase of its own.
void lower_copy(PhaseContext& context, const step::Pack& pack, const std::optional<std::vector<Affine>>& axes) {
  const PhaseBuilder::Inside inside(context.builder, {.stage = pack.stage, .packed = pack.tensor});
  const State& state = context.state;
  const Nest& reader = state.nest(pack.stage);
  Stage stage{.axes = state.stage(pack.stage).axes,
              .body = Expr({state.dag.tensor(pack.tensor).dtype, packed_load(state, pack)})};
  const Expr wide = widened_by(state, pack);
  if (wide) stage.body = wide;
  for (Axis& axis : stage.axes) axis.reduction = false;

  Nest nest{.loops = packed_loops(state, pack), .extents = reader.extents, .origins = reader.origins};
  const bool parallel = !axes && (context.storage.ahead_of_time(pack) ||
                                  state.nest(state.root_of(pack.stage)).loop_of(LoopKind::Parallel) != nullptr);
  PackedView copy = context.storage.packed(pack);
  place_dot_loop(state, pack, context.storage.ahead_of_time(pack), nest.loops);
  // A widening reads the packs that were made ahead of time, and keeps the tile's unrolling, which folds its shifts.
  auto unrolled = nest.loops.end();
  if (wide) {
    std::ranges::copy_if(reader.packs, std::back_inserter(nest.packs),
                         [&](const step::Pack& one) { return context.storage.ahead_of_time(one); });
    while (unrolled != nest.loops.begin() && unrolled[-1].in_registers()) --unrolled;
  } else if (!context.storage.ahead_of_time(pack)) {
    const size_t first = unroll_to_transpose(context, stage, nest.loops, copy);
    unrolled = nest.loops.begin() + static_cast<ptrdiff_t>(first);
  }
  int64_t items = 1;
  for (Loop& loop : std::ranges::subrange(nest.loops.begin(), unrolled)) {
    if (loop.kind == LoopKind::Vector) continue;
    loop.kind = parallel && items < kPackItems ? LoopKind::Parallel : LoopKind::Serial;
    items *= loop.count;
  }
  const NestWalk walk(context, pack.stage, std::move(stage), std::move(nest), &copy);
  lower_nest(walk, axes.value_or(walk.origins));
}

}  // namespace

void lower_stage(PhaseContext& context, StageId stage) {
  const PhaseBuilder::Inside inside(context.builder, {stage});
  const NestWalk walk(context, stage, context.state.stage(stage), context.state.nest(stage));
  for (const step::Pack& pack : walk.nest.packs) {
    if (!pack.loop && !pack.shared && walk.nest.attachment && !context.storage.ahead_of_time(pack))
      lower_copy(context, pack, walk.origins);
  }
  lower_nest(walk, walk.origins);
}

void lower_pack(PhaseContext& context, const step::Pack& pack) {
  for (const int counter : context.storage.packed(pack).outer_counters) {
    context.counters[counter] = context.builder.parallel_counter("region", context.state.counts[counter]);
  }
  lower_copy(context, pack, std::nullopt);
}

}  // namespace tilesmith
