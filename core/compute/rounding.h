// How far two right ways of computing a DAG may differ because of its casts.
#pragma once

#include "compute/dag.h"

namespace tilesmith {

// The relative step of the coarsest storage type that a stage casts to, or 0. A value near a tie may round either way.
float rounding_step(const Dag& dag);

}  // namespace tilesmith
