// Where a reduction's partial results live: in registers, in the totals of a long sum, and between passes in the
// result.
#pragma once

#include "loops/nest_walk.h"
#include "loops/sum_plan.h"

namespace tilesmith {

// A tile of a stage with a reducer, whose spatial axes are placed.
void lower_reduction_tile(const NestWalk& walk, const SumPlan& plan, const Cursor& at);

}  // namespace tilesmith
