#include "inspect/rearrangement.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <set>

#include "search/loop_rules.h"
#include "search/memory_rules.h"

namespace tilesmith {

StageId stage_of(const Step& step) {
  return std::visit([](const auto& any) { return any.stage; }, step);
}

bool changes_dag(const Step& step) {
  return std::holds_alternative<step::Rewrite>(step) || std::holds_alternative<step::Inline>(step) ||
         std::holds_alternative<step::SplitReduction>(step);
}

Result<State> unchecked_state(const Dag& dag, const Steps& steps) {
  State state = initial_state(dag);
  for (const Step& step : steps) {
    if (const std::optional<Refusal> refusal = apply_step(state, step)) return *refusal;
  }
  return state;
}

Result<Sketch> rearranged(const Dag& dag, const Target& target, const Steps& steps, std::optional<StageId> stage,
                          const Picks& picks) {
  Sketch sketch(dag, target);
  sketch.set_chooser([picks](const Decision& decision) {
    const auto pick = picks.find(decision.key);
    return pick != picks.end() && std::ranges::count(decision.options, pick->second) > 0 ? pick->second
                                                                                         : decision.preferred;
  });
  for (const Step& step : steps) {
    if (changes_dag(step) && !sketch.apply(step)) return Refusal{sketch.refusals().back().reason};
  }
  std::set<StageId> by_rules;
  for (const std::vector<StageId> order = sketch.state().order; const StageId id : order | std::views::reverse) {
    if (sketch.state().stage(id).ordered) continue;
    if (sketch.state().nest(id).attachment) {  // the rule for a later stage has placed and arranged it
      by_rules.insert(id);
      continue;
    }
    Steps own;
    std::ranges::copy_if(steps, std::back_inserter(own),
                         [&](const Step& step) { return !changes_dag(step) && stage_of(step) == id; });
    const auto is_placement = [](const Step& step) { return std::holds_alternative<step::ComputeAt>(step); };
    const auto placement = std::ranges::find_if(own, is_placement);
    const bool is_placed = placement != own.end();
    if (id == stage) {
      if (is_placed && !sketch.apply(*placement)) return Refusal{sketch.refusals().back().reason};
    } else if (stage && !(is_placed && by_rules.contains(std::get<step::ComputeAt>(*placement).consumer))) {
      Sketch kept = sketch;
      if (std::ranges::all_of(own, [&](const Step& step) { return kept.apply(step); })) {
        sketch = std::move(kept);
        continue;
      }
    }
    by_rules.insert(id);
    if (!tile_sparse_product(sketch, id)) tile_stage(sketch, id);
  }
  for (const StageId id : sketch.state().order) {
    if (by_rules.contains(id)) choose_direct_prefetches(sketch, id);
  }
  return sketch;
}

Steps steps_of(const Sketch& rearranged) {
  Steps steps = rearranged.steps();
  std::erase_if(steps, [&](const Step& step) {
    const auto* mark = std::get_if<step::Mark>(&step);
    return mark != nullptr && mark->kind == LoopKind::Parallel && rearranged.state().nest(mark->stage).attachment;
  });
  return steps;
}

}  // namespace tilesmith
