// Which iterations of a serial or parallel loop run.
#pragma once

#include "loops/nest_walk.h"

namespace tilesmith {

// Makes a counter of the loop at `position`, and continues inside it.
void open_loop(const NestWalk& walk, const Cursor& at, size_t position, const Continuation& next);

// The same for a serial loop of the register block, as two loops. `after_run` follows each run of the inner one.
void open_loop_in_runs(const NestWalk& walk, const Cursor& at, size_t position, int64_t iterations,
                       const Continuation& next, const PhaseBuilder::Body& after_run);

}  // namespace tilesmith
