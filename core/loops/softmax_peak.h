// Finds the maximum that only shifts a softmax. It may drop a NaN, which is cheaper than keeping it: the same NaN
// reaches the row's sum, and from there every result.
#pragma once

#include "compute/dag.h"

namespace tilesmith {

bool is_softmax_peak(const Dag& dag, const Stage& stage);

}  // namespace tilesmith
