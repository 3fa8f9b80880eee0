#include "schedule/state.h"

#include <algorithm>

#include "compute/varying.h"
#include "schedule/widening_pack.h"

namespace tilesmith {

std::optional<size_t> Nest::position(LoopRef loop) const {
  const auto found = std::ranges::find(loops, loop, &Loop::ref);
  return found == loops.end() ? std::nullopt : std::optional<size_t>(found - loops.begin());
}

std::vector<int64_t> Nest::spans(size_t first) const {
  std::vector<int64_t> covered(extents.size(), 1);
  for (size_t p = first; p < loops.size(); ++p) covered[loops[p].ref.axis] *= loops[p].count;
  for (size_t axis = 0; axis < covered.size(); ++axis) covered[axis] = std::min(covered[axis], extents[axis]);
  return covered;
}

const Loop* Nest::loop_of(LoopKind kind) const {
  const auto found = std::ranges::find(loops.rbegin(), loops.rend(), kind, &Loop::kind);
  return found == loops.rend() ? nullptr : &*found;
}

size_t Nest::block_start(const Stage& stage) const {
  size_t start = loops.size();
  while (start > 0 && (loops[start - 1].in_registers() || stage.axes[loops[start - 1].ref.axis].reduction)) --start;
  return start;
}

bool depends_on(const Access& access, int axis) {
  bool found = std::ranges::any_of(access.guards, [&](const Guard& guard) { return guard.value.coefficient(axis); });
  for (const Index& index : access.indices) {
    found |= index.affine.coefficient(axis) != 0;
    if (!index.loaded) continue;
    visit(index.loaded, [&](const Expr& part) {
      if (const auto* value = part.as<AxisValue>()) found |= value->value.coefficient(axis) != 0;
      if (const auto* load = part.as<Load>()) found |= depends_on(load->access, axis);
    });
  }
  return found;
}

std::vector<StageId> State::writers(TensorId tensor) const {
  std::vector<StageId> found;
  for (const StageId id : order) {
    if (stage(id).store.tensor == tensor) found.push_back(id);
  }
  return found;
}

std::vector<StageId> State::readers(TensorId tensor) const {
  std::vector<StageId> found;
  for (const StageId id : order) {
    if (stage(id).reads(tensor)) found.push_back(id);
  }
  return found;
}

bool State::is_constant(TensorId tensor) const {
  const auto may_be = [&](TensorId id) {
    return dag.tensor(id).role != Role::Input && dag.tensor(id).role != Role::Output &&
           std::ranges::count(in_each_run, id) == 0;
  };
  if (dag.tensor(tensor).role != Role::Temporary || !may_be(tensor)) return may_be(tensor);
  // Walks back through everything that the tensor is made from.
  std::vector<bool> needed(dag.tensors.size());
  needed[tensor.index()] = true;
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    if (!needed[stage(*id).store.tensor.index()]) continue;
    for (const Load* load : stage(*id).loads()) {
      if (!may_be(load->access.tensor)) return false;
      needed[load->access.tensor.index()] = true;
    }
  }
  return true;
}

bool State::is_shared(TensorId tensor) const {
  return std::ranges::any_of(dag.tensors, &Tensor::shared) && is_constant(tensor);
}

StageId State::root_of(StageId id) const {
  while (nest(id).attachment) id = nest(id).attachment->consumer;
  return id;
}

std::vector<StageId> State::attached_at(StageId consumer, LoopRef loop) const {
  std::vector<StageId> found;
  for (const StageId id : order) {
    const std::optional<Attachment>& attachment = nest(id).attachment;
    if (attachment && attachment->consumer == consumer && attachment->loop == loop) found.push_back(id);
  }
  return found;
}

StageId State::insert_stage(Stage stage, StageId before) {
  const StageId id(dag.stages.size());
  if (varies && tilesmith::varies(stage)) in_each_run.push_back(stage.store.tensor);
  dag.stages.push_back(std::move(stage));
  nests.emplace_back();
  order.insert(std::ranges::find(order, before), id);
  reset_loops(id);
  return id;
}

void State::reset_loops(StageId id, std::vector<int64_t> extents) {
  const Stage& own = stage(id);
  Nest& loops = nests[id.index()];
  if (extents.empty()) {
    for (const Axis& axis : own.axes) extents.push_back(axis.extent);
    loops.origins.assign(own.axes.size(), 0);
  }
  loops.extents = std::move(extents);
  loops.loops.clear();
  for (const bool reduction : {false, true}) {
    for (int axis = 0; axis < std::ssize(own.axes); ++axis) {
      if (own.axes[axis].reduction != reduction) continue;
      loops.loops.push_back(
          {.ref = {axis, 0}, .count = loops.extents[axis], .counter = static_cast<int>(counts.size())});
      counts.push_back(loops.extents[axis]);
    }
  }
}

const Load& packed_load(const State& state, const step::Pack& pack) {
  const std::vector<const Load*> loads = state.stage(pack.stage).loads();
  return **std::ranges::find(loads, pack.tensor, [](const Load* load) { return load->access.tensor; });
}

std::vector<Loop> packed_loops(const State& state, const step::Pack& pack) {
  const Nest& nest = state.nest(pack.stage);
  const Access& access = packed_load(state, pack).access;
  std::vector<Loop> loops(nest.loops.begin() + (pack.loop ? *nest.position(*pack.loop) + 1 : 0), nest.loops.end());
  const Expr wide = widened_by(state, pack);
  std::erase_if(loops, [&](const Loop& loop) {
    return loop.count == 1 || !(wide ? changes_along(wide, loop.ref.axis) : depends_on(access, loop.ref.axis));
  });
  return loops;
}

State initial_state(Dag dag) {
  State state{.dag = std::move(dag)};
  state.nests.resize(state.dag.stages.size());
  for (size_t s = 0; s < state.nests.size(); ++s) {
    state.order.emplace_back(s);
    state.reset_loops(StageId(s));
  }
  state.varies = varies(state.dag);
  // All that follows from a size is listed, since inlining can remove the stage that it follows from.
  for (size_t s = 0; state.varies && s < state.nests.size(); ++s) {
    const Stage& stage = state.dag.stages[s];
    const auto follows = [&](TensorId source) { return stage.reads(source); };
    if (varies(stage) || std::ranges::any_of(state.in_each_run, follows))
      state.in_each_run.push_back(stage.store.tensor);
  }
  return state;
}

static Result<State> after_steps(State state, const Steps& steps) {
  for (size_t s = 0; s < steps.size(); ++s) {
    if (const auto refusal = apply_step(state, steps[s])) return refuse("step {}: {}", s + 1, refusal->reason);
  }
  if (const auto refusal = check_legal(state)) return *refusal;
  return state;
}

Result<State> apply_steps(const Dag& dag, const Steps& steps) { return after_steps(initial_state(dag), steps); }

Result<State> apply_steps_at_bound(const Dag& dag, const Steps& steps) {
  State state = initial_state(at_bound(dag));
  state.at_bound = true;
  return after_steps(std::move(state), steps);
}

}  // namespace tilesmith
