// What the checks behind findings read: a schedule with its estimated costs, and the task and machine that it is for.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cost/estimate.h"
#include "cost/machine_model.h"
#include "inspect/findings.h"

namespace tilesmith::faults {

constexpr double kStageThatMatters = 0.15;  // of the kernel's estimate

struct Analysis {
  Analysis(Steps own_steps, State own_state, const Target& target, bool cold_weights);

  const Stage& stage(const StageCost& cost) const { return state.stage(cost.stage); }
  // Those that a schedule can change and that matter, the costliest first.
  std::vector<StageCost> main_stages() const;
  // Likewise, the stages at the root, with the cycles of all that runs inside them.
  std::vector<StageCost> main_roots() const;

  Steps steps;
  State state;
  std::vector<StageCost> costs;
  double cycles = 0;
};

struct Setting {
  const Task& task;
  const Examined& examined;
  const Target& target;
  MachineModel machine{target};
};

struct Check {
  Finding::Kind kind;
  std::string (*fault)(const Analysis&, const Setting&);  // in whole sentences, or nothing
};

std::span<const Check> schedule_checks();  // another schedule may cure what these find
std::span<const Check> model_checks();     // only another model can

bool only_copies(const Stage& stage);
// Of a stage that does: whether values that are neighbours in the copy are not neighbours in its source.
bool reorders(const Dag& dag, const Stage& stage);

}  // namespace tilesmith::faults
