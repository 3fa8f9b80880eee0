// Gives each formula of a program whose sizes vary the sizes at which it is tuned.
//
// One schedule is not best at both 1 row and 512, so a formula becomes up to three tasks, and its work in a run picks
// one. Each typical run counts alike in relative terms: the sum of Task::runs() times a task's time at its own sizes
// estimates the geometric mean of their latencies.
#pragma once

#include <vector>

#include "tasks/program.h"

namespace tilesmith {

// The tasks are as CaseWriter leaves them. This also sorts Program::typical. A case with no typical run is tuned at its
// one of `examples`, and counts for little.
void choose_regimes(Program& program, const std::vector<SizeValues>& examples);

// Moves the tasks' shares towards the run in ControlPlan::observed, which becomes the only typical one.
void weigh_by_observed_run(Program& program);

}  // namespace tilesmith
