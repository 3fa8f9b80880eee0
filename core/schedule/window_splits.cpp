#include "schedule/window_splits.h"

#include "schedule/apply.h"
#include "schedule/weighted_product.h"

namespace tilesmith {
namespace {

constexpr int64_t kLongestWhole = 5;  // taps
constexpr int64_t kLongestStretch = 4;

}  // namespace

WindowSplit split_of(const Window& window, int64_t taps) {
  if (window.stride > 1 && taps < 2 * window.stride) return {.taps = taps, .stride = window.stride};
  const bool is_long = taps > kLongestWhole && !window.reversed;
  const int64_t parts = window.stride > 1 ? window.stride : is_long ? ceil_div(taps, kLongestStretch) : 1;
  return {.phases = window.dilation, .parts = parts, .taps = ceil_div(taps, parts)};
}

void split_window(Stage& stage, Window& window, std::array<Expr, 2>& factors) {
  const int64_t taps = stage.axes[window.tap].extent;
  const Size outputs = stage.axes[window.position].size();
  const WindowSplit split = split_of(window, taps);
  const Affine position = Affine::variable(window.position), tap = Affine::variable(window.tap);
  auto& [input, weights] = factors;

  const bool adds_taps = split.parts * split.taps > taps;
  const bool adds_outputs = ceil_div(outputs, split.phases) * split.phases != outputs;
  if (adds_taps || adds_outputs) {
    const Size reach = (outputs - 1) * window.stride + window.dilation * (taps - 1) + 1;
    input = guard_loads(input, {Guard::below(position * window.stride + tap * window.dilation, reach)});
  }
  if (adds_taps) weights = guard_loads(weights, {{tap, taps}});
  if (adds_outputs) {
    stage.store.guards.push_back(Guard::below(position, outputs));
    stage.epilogue = guard_loads(stage.epilogue, {stage.store.guards.back()});
  }

  std::vector<Affine> values = own_axes(stage);
  if (split.phases > 1) {
    stage.axes[window.position].resize(ceil_div(outputs, split.phases));
    values[window.position] =
        position * split.phases + stage.add_axis(stage.axes[window.position].name + "_phase", split.phases);
  }
  if (split.parts > 1) {
    stage.axes[window.tap].extent = split.taps;
    const Affine part = stage.add_reduction(stage.axes[window.tap].name + "_part", split.parts);
    values[window.tap] = window.stride > 1 ? tap * split.parts + part : part * split.taps + tap;
  }
  for (Expr& factor : factors) factor = substitute(factor, values);
  stage.body = input * weights;
  stage.store = substitute(stage.store, values);
  stage.epilogue = substitute(stage.epilogue, values);
  window = {window.position, window.tap, window.reversed, split.stride};
}

}  // namespace tilesmith
