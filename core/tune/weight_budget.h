// Winograd's and Strassen's algorithms buy speed with larger weights. One budget serves a whole model, and goes to the
// layers that save the most time for each byte.
#pragma once

#include <optional>

#include "tasks/program.h"

namespace tilesmith {

// The budget of a model that states none, from the size of its weights and of the most that one call reads and writes.
double usual_weight_budget(double weight_bytes, double tensor_bytes);

// Sets each task's Dag::spare_bytes. The shares depend on no target, so that one opened model serves them all.
// Weights that tasks for several sizes share must be packed alike by all, and so are outside the budget.
void share_weight_budget(Program& program, std::optional<int64_t> bytes);

}  // namespace tilesmith
