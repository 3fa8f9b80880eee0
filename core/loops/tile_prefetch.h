// Emits prefetches.
#pragma once

#include "loops/nest_walk.h"

namespace tilesmith {

// At the start of each counted loop. The innermost spreads each packed copy's prefetch evenly over its iterations.
void prefetch_packed(const NestWalk& walk, size_t position);

// Before a long sum, for what its end will read and write. Those lines then arrive while the sum runs.
void prefetch_tile_end(PhaseContext& context, const Stage& stage, Point& point);

// In a stage with no reduction that takes a little from each of many distant rows, for the same place some rows on.
void prefetch_later_row(PhaseContext& context, const Stage& stage, const std::vector<Loop>& loops, Point& point);

}  // namespace tilesmith
