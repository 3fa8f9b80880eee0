// Turns a tensor that depends only on constants into a constant. The reference evaluator does that, a thousand times
// slower than compiled code, so there are two budgets. They count operations, so a model folds alike on any machine.
//
//  1. Folding ahead is optional: past its budget, a tensor stays as it is and is computed in each run.
//  2. A value that decides a shape is not. It is settled on demand, from a budget that folding ahead cannot use up.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/dataflow.h"

namespace tilesmith {

// Each takes some seconds.
constexpr double kFoldingBudget = 0x1p29;
constexpr double kSettlingBudget = 0x1p30;

// Small values are computed now, which adds to Dataflow::folded_work, and large ones when they are used. Gives nothing
// if an operand is not a constant, or if the work is so great that compiled code should do it.
std::optional<flow::Fixed> folded(Dataflow& flow, const FlowTensor& tensor);

// Whether it is a constant whose value takes no work to speak of.
bool is_at_hand(const FlowTensor& tensor);

// What it takes to have a tensor's value at hand.
struct Settlement {
  std::vector<TensorId> given;  // the tensors behind it that only a run knows: inputs, and those of sizes
  std::vector<TensorId> steps;  // the others that are not at hand, in order
  double work = 0;
};

Settlement plan_settlement(const Dataflow& flow, TensorId tensor);

// Makes each step a constant that is at hand. Nothing is given. `progress` gets the work that is done.
void settle(Dataflow& flow, const Settlement& settlement, const std::function<void(double)>& progress);

}  // namespace tilesmith
