// Chooses a stage's vector axis and how far each spatial axis is unrolled, from its cycles on the MachineModel.
#pragma once

#include <algorithm>
#include <vector>

#include "search/sketch.h"
#include "search/stage_profile.h"

namespace tilesmith {

struct RegisterTile {
  int vector_axis = -1;
  int64_t lanes = 1;
  Spans unroll;       // by axis; in vectors along the vector axis
  double cycles = 0;  // for the whole stage, with all data in the nearest cache
  int dot_axis = -1;
  int64_t dot_steps = 1;

  // What one instruction covers of an axis.
  int64_t grain(int axis) const { return axis == vector_axis ? lanes : axis == dot_axis ? dot_steps : 1; }
  int64_t size(int axis) const { return unroll[axis] * grain(axis); }
  // The spans, with the given axes cut down to one tile.
  Spans narrowed(Spans spans, const std::vector<int>& axes) const {
    for (const int axis : axes) spans[axis] = std::min(spans[axis], size(axis));
    return spans;
  }
};

// The tile is no larger than `limits`, rounded up to whole vectors. Axes that are `left_serial` take no part.
RegisterTile choose_register_tile(Sketch& sketch, const StageProfile& profile, const Spans& limits,
                                  const std::vector<bool>& left_serial);

// The unrolled axis along which the innermost reduction slides a window of vectors, so that neighbours can share
// what they load. -1 if there is none.
int sliding_axis(const StageProfile& profile, const RegisterTile& tile);

// A reduction axis up to this long may be unrolled whole.
constexpr int64_t kLongestWindow = 7;

}  // namespace tilesmith
