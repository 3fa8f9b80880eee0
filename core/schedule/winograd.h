// Winograd's minimal filtering, as a rewrite of a convolution stage.
//
// The algorithm "winograd_4x4" computes tiles of 4x4 outputs along the stage's two innermost windows, "winograd_2x4x4"
// along three, and so on. A tile of m outputs under r taps takes m + r - 1 products instead of m * r. That sum is at
// most 6, which keeps the error near 1e-5 of the largest output for two windows. For bytes it is exact.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "schedule/state.h"

namespace tilesmith {

constexpr int64_t kMostWinogradPoints = 6;

// A spatial axis and a reduction axis that move along one dimension of the input, each by one element.
struct Window {
  int position = 0;
  int tap = 0;
  bool reversed = false;  // the taps move backwards
};

// The windows of a sum of input * constant, in floats or of bytes, outermost first. None if the stage is anything else.
std::vector<Window> winograd_windows(const State& state, StageId stage);

// Why the stage cannot have a tile of so many outputs along its innermost windows, if it cannot.
std::optional<Refusal> check_winograd(const State& state, StageId stage, const std::vector<int64_t>& tile);

step::Rewrite winograd_step(StageId stage, WinogradTile tile);
// Reads a stored name. The step has no tile if the name is unknown, and is then refused when it is applied.
step::Rewrite rewrite_named(StageId stage, std::string name);

bool uses_winograd(std::span<const Step> steps);

}  // namespace tilesmith
