// Whether a task that stands alone, with no model around it, runs with subnormal numbers or flushes them to zero.
#pragma once

#include "compute/dag.h"

namespace tilesmith {

// Only a task with a product flushes, and only if none of its literals is subnormal.
bool keeps_subnormals(const Dag& dag);

}  // namespace tilesmith
