// The versions of a register tile's code along an axis whose size varies.
#pragma once

#include "loops/nest_walk.h"

namespace tilesmith {

// The tile starts at `at` and has `size` positions. Each of `guards` is in variable 0, a position on the axis, and
// one version is for tiles that pass them all.
void for_each_varying_version(const NestWalk& walk, const Cursor& at, int axis, int64_t size,
                              const std::vector<Guard>& guards, const Continuation& next);

}  // namespace tilesmith
