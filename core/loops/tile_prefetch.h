// Prefetches that no step asks for: those of large tensors in patterns that a core's own prefetchers miss.
#pragma once

#include "loops/point.h"

namespace tilesmith {

// Before a long sum, for what its end will read and write. Those lines then arrive while the sum runs.
void prefetch_tile_end(PhaseContext& context, const Stage& stage, Point& point);

// In a stage with no reduction that takes a little from each of many distant rows, for the same place some rows on.
void prefetch_later_row(PhaseContext& context, const Stage& stage, const std::vector<Loop>& loops, Point& point);

}  // namespace tilesmith
