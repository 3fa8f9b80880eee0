// From a schedule's state to the loop IR.
#pragma once

#include "loops/kernel.h"
#include "schedule/state.h"

namespace tilesmith {

// `state` has passed check_legal().
ir::Kernel lower(const State& state);

}  // namespace tilesmith
