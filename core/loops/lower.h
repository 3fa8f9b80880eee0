// From a schedule's state to the loop IR.
#pragma once

#include "loops/kernel.h"
#include "schedule/state.h"

namespace tilesmith {

// `state` has passed check_legal(). Where sizes vary, the kernel is for the sizes that the state is at: at the bound it
// serves them all, and otherwise only the typical ones.
ir::Kernel lower(const State& state);

// The kernel that is timed and exported.
Result<ir::Kernel> lower(const Dag& dag, const Steps& steps);

}  // namespace tilesmith
