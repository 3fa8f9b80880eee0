// Which versions of a register tile's code there are.
#pragma once

#include "loops/nest_walk.h"

namespace tilesmith {

// Continues in each version along one axis, with the tile's start and the positions in it that exist.
void for_each_version(const NestWalk& walk, const Cursor& at, int axis, const Continuation& next);

// Likewise along all the spatial axes. A reduction axis is placed later, once its counted loops are open.
void for_each_spatial_version(const NestWalk& walk, const Cursor& at, const Continuation& next);

}  // namespace tilesmith
