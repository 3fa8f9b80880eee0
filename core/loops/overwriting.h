// A kernel may store its result over an operand, such as a residual, that it reads only at the place of each store.
#pragma once

#include <vector>

#include "schedule/state.h"

namespace tilesmith {

// Such operands' positions among the DAG's arguments. Each is dense, and lies as the only result does.
std::vector<size_t> overwritable_arguments(const State& state);

}  // namespace tilesmith
