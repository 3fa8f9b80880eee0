// Makes a strided, dilated or long window into short ones, which Winograd's algorithm can take.
#pragma once

#include <array>

#include "schedule/winograd.h"

namespace tilesmith {

struct WindowSplit {
  int64_t phases = 1;  // of a dilated window's positions: each is a dense convolution of its own
  int64_t parts = 1;   // of the taps, which are then summed like channels: one for each step of a stride, or stretches
  int64_t taps = 1;    // in each part
  // A stride is kept if a part would have a single tap, and padding that would cost what the tile saves.
  int64_t stride = 1;

  bool changes_nothing() const { return phases == 1 && parts == 1 && stride == 1; }
  int64_t points(int64_t tile) const { return stride * (tile - 1) + taps; }
};

WindowSplit split_of(const Window& window, int64_t taps);

// Gives the stage the axes for it, and changes the window and the loads of the input and the weights to match.
void split_window(Stage& stage, Window& window, std::array<Expr, 2>& factors);

}  // namespace tilesmith
