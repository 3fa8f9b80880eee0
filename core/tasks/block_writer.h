// Cuts a dataflow that has control into its blocks, plans each as a dataflow of its own, and writes their calls.
//
// Constants and views cost nothing, so each block that reads one has it too. Any other tensor that a later block reads
// is an output of its own block, and an input there.
#pragma once

#include <functional>

#include "tasks/case_writer.h"
#include "tasks/control_plan.h"

namespace tilesmith {

using PlanBlock = std::function<PlannedFlow(Dataflow)>;

// Fills in the case of `plan`. The program is as CaseWriter expects it.
void write_blocks(Program& program, ControlPlan& plan, CaseWriter& writer, int size_case, const Graph& graph,
                  const Dataflow& flow, const PlanBlock& plan_block);

}  // namespace tilesmith
