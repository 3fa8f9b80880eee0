// Chooses the runs that tuning weighs.
#pragma once

#include <vector>

#include "tasks/program.h"

namespace tilesmith {

// Combinations of each variable's values, moved to the nearest sizes that the program takes. There are at most a few
// dozen. If none can be moved so, they are those of the cases' `examples` that it takes.
std::vector<SizeValues> typical_runs(const Program& program, const std::vector<std::vector<int64_t>>& values,
                                     const std::vector<SizeValues>& examples);

}  // namespace tilesmith
