// How far two right ways of computing a DAG may differ because it rounds to narrow types. A value near a tie may round
// either way, unless every schedule computes it alike, as after a sum of integers.
#pragma once

#include "compute/dag.h"

namespace tilesmith {

// For an output of floats, a share of its largest value. For one of integers, a number of steps.
float allowed_rounding(const Dag& dag, DType output);

}  // namespace tilesmith
