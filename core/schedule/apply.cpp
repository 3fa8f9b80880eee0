// The steps that edit one stage's list of loops.
#include "schedule/apply.h"

#include <algorithm>

#include "compute/varying.h"
#include "schedule/text.h"
#include "schedule/widening_pack.h"

namespace tilesmith {
namespace {

constexpr size_t kMostLevels = 6;
constexpr double kLargestTile = 0x1p40;

bool has_axis(const Stage& stage, int axis) { return axis >= 0 && axis < std::ssize(stage.axes); }

Fault require_unfrozen(const State& state, StageId stage) {
  if (!state.nest(stage).frozen) return std::nullopt;
  return refuse("the loops of {} cannot change once a producer is computed in them", state.stage(stage).name);
}

// Whether one step of `outer` is always as far as a whole run of `inner`.
bool runs_on(const Dag& dag, const Stage& stage, int outer, int inner) {
  bool holds = true;
  const Size run = stage.axes[inner].size();
  const auto value = [&](const Affine& affine) {
    holds &= affine.coefficient(outer) == affine.coefficient(inner) * run;
  };
  const auto access = [&](const Access& place) {
    const Tensor& tensor = dag.tensor(place.tensor);
    holds &= step_along(tensor, place, outer) == step_along(tensor, place, inner) * run;
    for (const Guard& guard : place.guards) value(guard.value);
    for (const Index& index : place.indices) {
      if (index.loaded) value(index.affine);
    }
  };
  access(stage.store);
  for (const Expr& expr : {stage.body, stage.epilogue}) {
    visit(expr, [&](const Expr& part) {
      if (const auto* load = part.as<Load>()) access(load->access);
      if (const auto* axis = part.as<AxisValue>()) value(axis->value);
    });
  }
  return holds;
}

Fault apply(State& state, const step::Fuse& step) {
  Stage& stage = state.dag.stages[step.stage.index()];
  Nest& nest = state.nests[step.stage.index()];
  if (!has_axis(stage, step.outer) || !has_axis(stage, step.inner) || step.outer == step.inner ||
      stage.axes[step.outer].reduction != stage.axes[step.inner].reduction) {
    return refuse("fusing takes two spatial or two reduction axes of {}", stage.name);
  }
  if (Fault fault = require_unfrozen(state, step.stage)) return fault;
  if (nest.attachment || nest.loops.size() > stage.axes.size() || !nest.packs.empty()) {
    return refuse("{} is already attached, tiled or packed, so its axes cannot be fused", stage.name);
  }
  Axis& outer = stage.axes[step.outer];
  Axis& inner = stage.axes[step.inner];
  if (!runs_on(state.dag, stage, step.outer, step.inner)) {
    return refuse("{} and {} of {} are not adjacent in memory", outer.name, inner.name, stage.name);
  }
  std::vector<Affine> values;
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    values.push_back(axis == step.outer ? Affine() : Affine::variable(axis));
  }
  stage.store = substitute(stage.store, values);
  stage.body = substitute(stage.body, values);
  stage.epilogue = substitute(stage.epilogue, values);
  inner.name = outer.name + inner.name;
  if (outer.varies() || inner.varies()) inner.varying = outer.size() * inner.size();
  inner.extent *= std::exchange(outer.extent, 1);
  outer.varying = 0;
  nest.fused = true;
  state.reset_loops(step.stage);
  return std::nullopt;
}

Fault apply(State& state, const step::Tile& step) {
  const Stage& stage = state.stage(step.stage);
  Nest& nest = state.nests[step.stage.index()];
  if (!has_axis(stage, step.axis)) return refuse("{} has no axis {}", stage.name, step.axis);
  const std::string& name = stage.axes[step.axis].name;
  if (Fault fault = require_unfrozen(state, step.stage)) return fault;
  if (nest.position({step.axis, 1})) return refuse("{} of {} is already tiled", name, stage.name);
  double tile = 1;
  for (const int64_t size : step.sizes) tile *= size < 1 ? 0 : static_cast<double>(size);
  if (step.sizes.empty() || step.sizes.size() >= kMostLevels || tile < 1 || tile > kLargestTile) {
    return refuse("{} of {} takes 1 to {} tile sizes, each at least 1", name, stage.name, kMostLevels - 1);
  }

  auto loop = nest.loops.begin() + *nest.position({step.axis, 0});
  int64_t stride = loop->stride = static_cast<int64_t>(tile);
  state.counts[loop->counter] = loop->count = ceil_div(nest.extents[step.axis], stride);
  for (const int64_t size : step.sizes) {
    stride /= size;
    const LoopRef ref{step.axis, loop->ref.level + 1};
    loop = nest.loops.insert(loop + 1, {ref, size, stride, LoopKind::Serial, static_cast<int>(state.counts.size())});
    state.counts.push_back(size);
  }
  return std::nullopt;
}

Fault apply(State& state, const step::Reorder& step) {
  Nest& nest = state.nests[step.stage.index()];
  const std::string& name = state.stage(step.stage).name;
  if (Fault fault = require_unfrozen(state, step.stage)) return fault;
  std::vector<Loop> loops;
  for (const Loop& loop : nest.loops) {
    const auto mentions = std::ranges::count(step.order, loop.ref);
    if (mentions > 1 || (mentions == 0 && loop.count > 1)) {
      return refuse("the order of {} must list {} once", name, loop_name(state, step.stage, loop.ref));
    }
    if (mentions == 0) loops.push_back(loop);
  }
  for (const LoopRef ref : step.order) {
    if (Fault fault = require_loop(state, step.stage, ref)) return fault;
    loops.push_back(nest.loops[*nest.position(ref)]);
  }
  nest.loops = std::move(loops);
  return std::nullopt;
}

Fault apply(State& state, const step::Mark& step) {
  if (Fault fault = require_loop(state, step.stage, step.loop)) return fault;
  Nest& nest = state.nests[step.stage.index()];
  nest.loops[*nest.position(step.loop)].kind = step.kind;
  return std::nullopt;
}

Fault apply(State& state, const step::Pack& step) {
  const Stage& stage = state.stage(step.stage);
  Nest& nest = state.nests[step.stage.index()];
  std::vector<const Load*> loads = stage.loads();
  std::erase_if(loads, [&](const Load* load) { return load->access.tensor != step.tensor; });
  if (loads.size() != 1 || !loads[0]->access.is_affine()) {
    return refuse("{} can pack only a tensor that it reads in one place, at affine indices", stage.name);
  }
  if (!step.loop && state.is_constant(step.tensor) && follows_sizes(stage, loads[0]->access)) {
    return refuse("{} cannot pack {} ahead of time, as what it reads varies", stage.name,
                  state.dag.tensor(step.tensor).name);
  }
  if (step.shared && (step.loop || !nest.attachment || state.is_constant(step.tensor))) {
    return refuse("a shared pack has no loop, and is of a tensor that is not constant, in a stage that has regions");
  }
  const bool widens = widened_by(state, step) && widening_pack(state, step.stage) == nullptr;
  if (!widens && std::ranges::count(nest.packs, step.tensor, &step::Pack::tensor) > 0) {
    return refuse("{} already packs {}", stage.name, state.dag.tensor(step.tensor).name);
  }
  if (Fault fault = step.loop ? require_loop(state, step.stage, *step.loop) : std::nullopt) return fault;
  nest.packs.push_back(step);
  return std::nullopt;
}

// A rewrite takes an axis of extent 1 to be no axis, which is true only of the bounds.
Fault rewrite_at_bound(State& state, const Step& step) {
  state.dag = at_bound(std::move(state.dag));
  Fault fault = std::visit([&](const auto& any) { return apply(state, any); }, step);
  state.dag = at_typical(std::move(state.dag));
  for (const StageId id : state.order) {
    Nest& nest = state.nests[id.index()];
    for (Loop& loop : nest.loops) {
      state.counts[loop.counter] = loop.count = nest.extents[loop.ref.axis] =
          state.stage(id).axes[loop.ref.axis].extent;
    }
  }
  return fault;
}

}  // namespace

bool follows_sizes(const Stage& stage, const Access& access) {
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    if (stage.axes[axis].varies() && depends_on(access, axis)) return true;
  }
  return std::ranges::any_of(access.guards, [](const Guard& guard) { return !guard.varying.is_fixed(); });
}

Fault require_loop(const State& state, StageId stage, LoopRef loop) {
  if (state.nest(stage).position(loop)) return std::nullopt;
  return refuse("{} has no loop at level {} of axis {}", state.stage(stage).name, loop.level, loop.axis);
}

std::optional<Refusal> apply_step(State& state, const Step& step) {
  const StageId id = std::visit([](const auto& any) { return any.stage; }, step);
  if (id.index() >= state.nests.size()) return refuse("there is no stage {}", id.value);
  const std::string& name = state.stage(id).name;
  if (state.nest(id).removed) return refuse("{} was inlined", name);
  if (state.stage(id).ordered) return refuse("{} must run in the order in which it is written", name);
  const bool changes_dag = std::holds_alternative<step::Rewrite>(step) || std::holds_alternative<step::Inline>(step) ||
                           std::holds_alternative<step::SplitReduction>(step);
  if (changes_dag && state.arranged) return refuse("{} cannot be rewritten, inlined or split after a loop step", name);
  state.arranged = !changes_dag;
  if (changes_dag && state.varies && !state.at_bound && !std::holds_alternative<step::Inline>(step)) {
    return rewrite_at_bound(state, step);
  }
  return std::visit([&](const auto& any) { return apply(state, any); }, step);
}

}  // namespace tilesmith
