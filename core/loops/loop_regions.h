// Which iterations of a serial or parallel loop run.
#pragma once

#include "loops/nest_walk.h"

namespace tilesmith {

// Makes a counter of the loop at `position`, and continues inside it.
void open_loop(const NestWalk& walk, const Cursor& at, size_t position, const Continuation& next);

}  // namespace tilesmith
