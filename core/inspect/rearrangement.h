// Mends a schedule after an edit that leaves some stages' loops without meaning: the search's rules arrange those anew.
#pragma once

#include <optional>
#include <vector>

#include "search/decisions.h"

namespace tilesmith {

StageId stage_of(const Step& step);
bool changes_dag(const Step& step);  // Rewrite, Inline and SplitReduction

// What the steps give, legal or not.
Result<State> unchecked_state(const Dag& dag, const Steps& steps);

// Keeps the steps that change the DAG, and has the rules arrange `stage`, or else every stage. That one keeps its
// ComputeAt. So do the rules for what was computed inside it, and for any stage whose steps no longer apply. They take
// `picks` where they offer them, and otherwise what they prefer.
Result<Sketch> rearranged(const Dag& dag, const Target& target, const Steps& steps, std::optional<StageId> stage,
                          const Picks& picks = {});

// Its steps, without the threads that the rules gave to a stage inside another.
Steps steps_of(const Sketch& rearranged);

}  // namespace tilesmith
