// Emits the copies of a stage's body that make up a register tile.
#pragma once

#include "loops/nest_walk.h"

namespace tilesmith {

// Walks the block's loops from `first` up to `end`, and continues in each copy of their body.
void for_each_copy(const NestWalk& walk, const Cursor& at, size_t first, size_t end, const Continuation& next);

// Continues at each result that the loops from `first` inwards compute. It passes over their reduction loops.
void for_each_result(const NestWalk& walk, const Cursor& at, size_t first, const Continuation& next);

// Writes to the stage's tensor, or to the packed copy that the walk fills.
void store_result(const NestWalk& walk, Point& point, ir::Register value);

// A tile of a stage with no reduction.
void lower_elementwise_tile(const NestWalk& walk, const Cursor& at);

}  // namespace tilesmith
