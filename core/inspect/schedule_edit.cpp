#include "inspect/schedule_edit.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/overloaded.h"
#include "inspect/rearrangement.h"
#include "schedule/text.h"

namespace tilesmith {
namespace {

using Loops = std::vector<Loop>;
// Changes a stage's loops, given the position of the one to edit.
using Edit = std::function<std::optional<Refusal>(Loops& loops, size_t position, Steps& steps)>;

bool arranges(const Step& step, StageId stage) {
  const bool is_loop_step = std::holds_alternative<step::Tile>(step) || std::holds_alternative<step::Reorder>(step) ||
                            std::holds_alternative<step::Mark>(step);
  return is_loop_step && stage_of(step) == stage;
}

// The loop of `stage` in which a step places something, if it does.
LoopRef* anchor(Step& step, StageId stage) {
  return match(
      step, [&](step::ComputeAt& s) { return s.consumer == stage ? &s.loop : nullptr; },
      [&](step::Pack& s) { return s.stage == stage && s.loop ? &*s.loop : nullptr; },
      [&](step::Prefetch& s) { return s.stage == stage && s.kind != PrefetchKind::Results ? &s.loop : nullptr; },
      [](auto&) -> LoopRef* { return nullptr; });
}

Steps steps_for(StageId stage, const Loops& loops) {
  Loops by_level = loops;
  std::ranges::sort(by_level, {}, &Loop::ref);
  std::map<int, std::vector<int64_t>> sizes;
  for (const Loop& loop : by_level) {
    if (loop.ref.level > 0) sizes[loop.ref.axis].push_back(loop.count);
  }
  Steps steps;
  for (const auto& [axis, counts] : sizes) steps.emplace_back(step::Tile{stage, axis, counts});
  step::Reorder reorder{stage, {}};
  for (const Loop& loop : loops) reorder.order.push_back(loop.ref);
  steps.emplace_back(reorder);
  for (const Loop& loop : loops) {
    if (loop.kind != LoopKind::Serial) steps.emplace_back(step::Mark{stage, loop.ref, loop.kind});
  }
  return steps;
}

// Writes the stage's Tile, Reorder and Mark steps afresh, ahead of every step that names one of its loops.
Result<Steps> edited(const Dag& dag, Steps steps, StageId stage, LoopRef loop, const Edit& edit) {
  const Result<State> state = unchecked_state(dag, steps);
  if (!state) return state.refusal();
  if (std::ranges::find(state->order, stage) == state->order.end()) return refuse("the schedule has no such stage");
  const std::optional<size_t> position = state->nest(stage).position(loop);
  if (!position) return refuse("{} has no such loop", state->stage(stage).name);
  Loops loops = state->nest(stage).loops;
  if (const std::optional<Refusal> refusal = edit(loops, *position, steps)) return *refusal;

  const auto freezes = [&](const Step& s) {
    return std::holds_alternative<step::ComputeAt>(s) &&
           state->stage(stage).reads(state->stage(stage_of(s)).store.tensor);
  };
  const auto first = std::ranges::find_if(
      steps, [&](Step& s) { return arranges(s, stage) || anchor(s, stage) != nullptr || freezes(s); });
  const auto place = first - steps.begin();
  std::erase_if(steps, [&](const Step& s) { return arranges(s, stage); });
  const Steps fresh = steps_for(stage, loops);
  steps.insert(steps.begin() + place, fresh.begin(), fresh.end());
  if (const Result<State> result = unchecked_state(dag, steps); !result) return result.refusal();
  return steps;
}

}  // namespace

Result<std::vector<EditableStage>> editable_stages(const Dag& dag, const Steps& steps) {
  const Result<State> state = unchecked_state(dag, steps);
  if (!state) return state.refusal();
  std::vector<EditableStage> stages;
  for (const StageId id : state->order) {
    const Stage& stage = state->stage(id);
    stages.push_back({id, stage.name, {}});
    for (const Loop& loop : state->nest(id).loops) {
      stages.back().loops.push_back(
          {loop.ref, loop_name(*state, id, loop.ref), loop.count, loop.kind, stage.axes[loop.ref.axis].reduction});
    }
  }
  return stages;
}

Result<Steps> set_loop_count(const Dag& dag, const Steps& steps, StageId stage, LoopRef loop, int64_t count) {
  if (loop.level == 0) return refuse("an axis's outermost loop covers what the others leave; split it instead");
  if (count < 1) return refuse("a loop runs at least once");
  return edited(dag, steps, stage, loop, [&](Loops& loops, size_t position, Steps&) {
    loops[position].count = count;
    return std::nullopt;
  });
}

Result<Steps> set_loop_kind(const Dag& dag, const Steps& steps, StageId stage, LoopRef loop, LoopKind kind) {
  return edited(dag, steps, stage, loop, [&](Loops& loops, size_t position, Steps&) {
    loops[position].kind = kind;
    return std::nullopt;
  });
}

Result<Steps> move_loop(const Dag& dag, const Steps& steps, StageId stage, LoopRef loop, int position) {
  return edited(dag, steps, stage, loop, [&](Loops& loops, size_t from, Steps&) -> std::optional<Refusal> {
    if (position < 0 || position >= std::ssize(loops)) return refuse("the loop can go no further");
    const Loop moved = loops[from];
    loops.erase(loops.begin() + static_cast<ptrdiff_t>(from));
    loops.insert(loops.begin() + position, moved);
    return std::nullopt;
  });
}

Result<Steps> split_loop(const Dag& dag, const Steps& steps, StageId stage, LoopRef loop, int64_t count) {
  return edited(dag, steps, stage, loop, [&](Loops& loops, size_t position, Steps& all) -> std::optional<Refusal> {
    if (count < 1 || count > loops[position].count) {
      return refuse("a loop of {0} iterations splits by 1 to {0}", loops[position].count);
    }
    const auto renumber = [&](LoopRef& ref) {
      if (ref.axis == loop.axis && ref.level > loop.level) ++ref.level;
    };
    for (Loop& other : loops) renumber(other.ref);
    for (Step& step : all) {
      if (LoopRef* ref = anchor(step, stage)) renumber(*ref);
    }
    loops[position].count = ceil_div(loops[position].count, count);
    loops.insert(loops.begin() + static_cast<ptrdiff_t>(position) + 1, Loop{{loop.axis, loop.level + 1}, count});
    return std::nullopt;
  });
}

}  // namespace tilesmith
