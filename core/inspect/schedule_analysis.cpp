#include "inspect/schedule_analysis.h"

#include <algorithm>
#include <utility>

namespace tilesmith::faults {

Analysis::Analysis(Steps own_steps, State own_state, const Target& target, bool cold_weights)
    : steps(std::move(own_steps)), state(std::move(own_state)), costs(stage_costs(state, target, cold_weights)) {
  for (const StageCost& cost : costs) cycles += cost.cycles;
}

std::vector<StageCost> Analysis::main_stages() const {
  std::vector<StageCost> main = costs;
  std::erase_if(main, [&](const StageCost& c) { return stage(c).ordered || c.cycles < kStageThatMatters * cycles; });
  std::ranges::stable_sort(main, std::greater(), &StageCost::cycles);
  return main;
}

std::vector<StageCost> Analysis::main_roots() const {
  std::vector<StageCost> roots;
  for (StageCost root : costs) {
    if (state.nest(root.stage).attachment || stage(root).ordered) continue;
    for (const StageCost& inner : costs) {
      if (inner.stage != root.stage && state.root_of(inner.stage) == root.stage) root.cycles += inner.cycles;
    }
    if (root.cycles >= kStageThatMatters * cycles) roots.push_back(root);
  }
  return roots;
}

bool only_copies(const Stage& stage) {
  const Load* load = stage.body.as<Load>();
  return load != nullptr && load->access.is_affine() && !stage.reducer && !stage.ordered;
}

bool reorders(const Dag& dag, const Stage& stage) {
  const Access& source = stage.body.as<Load>()->access;
  const Affine from = flat_offset(dag.tensor(source.tensor), source);
  const Affine to = flat_offset(dag.tensor(stage.store.tensor), stage.store);
  return std::ranges::any_of(to.terms(), [&](const Affine::Term& term) {
    return term.coefficient == 1 && stage.axes[term.variable].extent > 1 && from.coefficient(term.variable) > 1;
  });
}

}  // namespace tilesmith::faults
