// Emits the prefetches that a schedule has, one function for each PrefetchKind.
#pragma once

#include "loops/nest_walk.h"

namespace tilesmith {

// At the start of each counted loop.
void prefetch_packed(const NestWalk& walk, size_t position);

// At each result of a tile, before its sum.
void prefetch_results(const NestWalk& walk, Point& point);

// At each copy of a body, and at each result for its store and epilogue.
void prefetch_rows(const NestWalk& walk, const Cursor& at, bool of_results);

}  // namespace tilesmith
