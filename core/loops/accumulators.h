// Where a reduction's partial results live: in registers, and between passes in the result.
#pragma once

#include "loops/nest_walk.h"

namespace tilesmith {

// A tile of a stage with a reducer, whose spatial axes are placed.
void lower_reduction_tile(const NestWalk& walk, const Cursor& at);

}  // namespace tilesmith
