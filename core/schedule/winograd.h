// Winograd's minimal filtering, as a rewrite of a convolution stage.
//
// The algorithm "winograd_4x4" computes tiles of 4x4 outputs along the stage's two innermost windows of stride 1,
// "winograd_2x4x4" along three, and so on. A tile of m outputs under r taps takes m + r - 1 products instead of m * r.
// That sum is at most 8, which keeps the error under 1e-4 of the largest output for two windows. It is at most 6 for
// three windows, and for bytes, which are exact.
//
// "winograd_split_4x4" takes the innermost windows of any stride, dilation and length, and splits them first.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "schedule/state.h"

namespace tilesmith {

constexpr int64_t kMostWinogradPoints = 6;  // for any number of windows, and any type

// A spatial axis and a reduction axis that move along one dimension of the input.
struct Window {
  int position = 0;
  int tap = 0;
  bool reversed = false;  // the taps move backwards
  int64_t stride = 1;     // at most one of these is above 1, and neither if it is reversed
  int64_t dilation = 1;

  bool is_dense() const { return stride == 1 && dilation == 1; }
};

// The windows of a sum of input * constant, in floats or of bytes, outermost first. None if the stage is anything else.
std::vector<Window> all_windows(const State& state, StageId stage);
// Those of them that are dense.
std::vector<Window> winograd_windows(const State& state, StageId stage);

// Why the stage cannot have a tile of so many outputs along its innermost dense windows, if it cannot.
std::optional<Refusal> check_winograd(const State& state, StageId stage, const std::vector<int64_t>& tile);

// Those that are worth offering for floats, by their number of windows and then by size.
std::span<const WinogradTile> usual_winograd_tiles();

step::Rewrite winograd_step(StageId stage, WinogradTile tile);
// The step for such a tile along the innermost of all windows, which splits them if they need it.
Result<step::Rewrite> fitting_winograd_step(const State& state, StageId stage, WinogradTile tile);
// Reads a stored name. The step has a tile only if the name is one of winograd_step()'s.
step::Rewrite rewrite_named(StageId stage, std::string name);

std::optional<Refusal> apply_winograd(State& state, const step::Rewrite& step);

// Whether any step saves multiplications by adding up operands: Winograd's algorithms, or Strassen's.
bool uses_winograd(std::span<const Step> steps);

}  // namespace tilesmith
