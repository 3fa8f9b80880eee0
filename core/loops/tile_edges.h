// Splits the code of a register tile by where the tile lies, so that in each version the valid part of the tile, and
// mostly the guards too, are known at compile time.
#pragma once

#include <functional>
#include <vector>

#include "compute/dag.h"
#include "loops/phase_builder.h"

namespace tilesmith {

// One axis of a register tile.
struct TileAxis {
  Affine origin;  // of the stage's region
  Affine start;
  int64_t size = 1;
  int64_t region = 1;
  int64_t extent = 1;         // of the whole axis
  std::vector<Guard> guards;  // in variable 0, a position on the axis; versions are made for these where that is cheap
};

// Calls `emit` in each version, with the tile's start and the positions in it that exist.
void for_each_tile_version(PhaseBuilder& builder, const TileAxis& axis,
                           const std::function<void(const Affine& start, Interval valid)>& emit);

// The guards that depend on one spatial axis alone, as conditions on it that make them hold throughout the reduction.
std::vector<Guard> guards_along(const Stage& stage, const std::vector<Guard>& guards, int axis);

}  // namespace tilesmith
