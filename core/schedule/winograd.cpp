// Which stages and tiles Winograd's algorithm applies to, and the names of its steps.
#include "schedule/winograd.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "compute/narrow_product.h"
#include "compute/product.h"
#include "schedule/algorithms.h"
#include "schedule/apply.h"
#include "schedule/toom_cook.h"
#include "schedule/window_splits.h"
#include "schedule/winograd_stages.h"

namespace tilesmith {
namespace {

constexpr std::string_view kPrefix = "winograd_";
constexpr std::string_view kSplitPrefix = "winograd_split_";
constexpr size_t kMostWindows = 3;
constexpr int64_t kMostPoints = 8;         // for one or two windows of floats
constexpr int64_t kMostStridedPoints = 9;  // which belong to several smaller tiles

// The input, then the weights.
std::optional<std::array<Expr, 2>> factors(const State& state, const Stage& stage) {
  const std::optional<Product> product = match_product(stage);
  if (!product) return std::nullopt;
  const auto is_byte = [](const Factor& factor) { return traits_of(factor.stored_type()).bits == 8; };
  const bool is_plain = product->dtype == DType::Float32 && product->has_plain_operands();
  if (!is_plain && !(narrow_operands(stage) && std::ranges::all_of(product->factors, is_byte))) return std::nullopt;
  std::array<Expr, 2> pair{product->factors[0].read, product->factors[1].read};
  for (const Expr& factor : pair) {
    if (!factor.as<Load>()->access.is_affine()) return std::nullopt;
  }
  if (state.is_constant(pair[0].as<Load>()->access.tensor)) std::swap(pair[0], pair[1]);
  if (!state.is_constant(pair[1].as<Load>()->access.tensor)) return std::nullopt;
  return pair;
}

double largest_of(DType dtype) { return std::exp2(traits_of(dtype).bits - (is_signed_integer(dtype) ? 1 : 0)); }

// Integers need one axis of channels to pair and one of filters, and room for their sums.
Fault require_exact(const State& state, const Stage& stage, const std::vector<Window>& windows,
                    const std::vector<int64_t>& tile) {
  const auto [input, weights] = factors(state, stage).value();
  const Access& in_input = input.as<Load>()->access;
  const Access& in_weights = weights.as<Load>()->access;
  const Affine stored = flat_offset(state.dag.tensor(stage.store.tensor), stage.store);
  int channel_axes = 0;
  bool has_pairs = false;
  std::optional<int> filters;
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    const int64_t extent = stage.axes[axis].extent;
    if (extent == 1 || std::ranges::count(windows, axis, &Window::tap) > 0) continue;
    if (stage.axes[axis].reduction) {
      ++channel_axes;
      has_pairs = extent % 2 == 0 && depends_on(in_input, axis) && depends_on(in_weights, axis);
    } else if (depends_on(in_weights, axis) && (!filters || stored.coefficient(axis) < stored.coefficient(*filters))) {
      filters = axis;
    }
  }
  if (channel_axes != 1 || !has_pairs || !filters || depends_on(in_input, *filters)) {
    return refuse("{} multiplies integers, and so needs filters and an even number of channels", stage.name);
  }
  double values = largest_of(input.dtype());
  double taps = largest_of(weights.dtype());
  double sums = values * taps * static_cast<double>(stage.reduction_size());
  for (size_t w = 0; w < tile.size(); ++w) {
    const int64_t count = stage.axes[windows[w].tap].extent;
    const Transforms matrices = whole_toom_cook(tile[w], count);
    values *= largest_gain(matrices.input, tile[w] + count - 1);
    taps *= largest_gain(matrices.weights, count);
    sums *= std::exp2(std::countr_zero(static_cast<uint64_t>(matrices.divisor)));
  }
  if (std::max(values, taps) > std::numeric_limits<int16_t>::max() || sums > std::numeric_limits<int32_t>::max()) {
    return refuse("the integers of {} could overflow in so large a tile", stage.name);
  }
  return std::nullopt;
}

std::string name_of(const WinogradTile& tile, std::string_view prefix = kPrefix) {
  return fmt::format("{}{}", prefix, fmt::join(tile.outputs, "x"));
}

// None if the name has another form.
WinogradTile tile_named(std::string_view name, std::string_view prefix) {
  WinogradTile tile;
  for (size_t at = prefix.size(); at < name.size(); at += 2) tile.outputs.push_back(name[at] - '0');
  return tile.outputs.size() <= kMostWindows && name_of(tile, prefix) == name ? tile : WinogradTile();
}

Fault require_points(const Stage& stage, const WindowSplit& window, int64_t tile, size_t windows) {
  const bool may_be_large = windows < kMostWindows && !is_integer(stage.body.dtype());
  const int64_t most = window.stride > 1 ? kMostStridedPoints : may_be_large ? kMostPoints : kMostWinogradPoints;
  if (tile >= 2 && window.taps > window.stride && window.points(tile) <= most) return std::nullopt;
  return refuse("{} has {} taps, which do not suit a tile of {}", stage.name, window.taps, tile);
}

Fault check_split(const State& state, StageId id, const std::vector<int64_t>& tile) {
  const Stage& stage = state.stage(id);
  const std::vector<Window> windows = all_windows(state, id);
  if (windows.size() < tile.size() || is_integer(stage.body.dtype()) ||
      factors(state, stage).value()[1].as<Load>()->fill != Scalar{}) {
    return refuse("{} is not a float32 convolution with constant weights and {} windows", stage.name, tile.size());
  }
  for (size_t w = 0; const Window& window : std::span(windows).last(tile.size())) {
    const WindowSplit split = split_of(window, stage.axes[window.tap].extent);
    if (Fault fault = require_points(stage, split, tile[w++], tile.size())) return fault;
  }
  return std::nullopt;
}

}  // namespace

std::span<const WinogradTile> usual_winograd_tiles() {
  static const std::vector<WinogradTile> tiles{{{2}},    {{3}},       {{4}},       {{5}},      {{6}},
                                               {{2, 2}}, {{2, 4}},    {{3, 3}},    {{4, 4}},   {{5, 5}},
                                               {{6, 6}}, {{2, 2, 2}}, {{2, 4, 4}}, {{4, 4, 4}}};
  return tiles;
}

step::Rewrite winograd_step(StageId stage, WinogradTile tile) { return {stage, name_of(tile), std::move(tile)}; }

Result<step::Rewrite> fitting_winograd_step(const State& state, StageId stage, WinogradTile tile) {
  const std::vector<Window> windows = all_windows(state, stage);
  const auto is_whole = [&](const Window& window) {
    return split_of(window, state.stage(stage).axes[window.tap].extent).changes_nothing();
  };
  const bool splits = windows.size() >= tile.outputs.size() && !is_integer(state.stage(stage).body.dtype()) &&
                      !std::ranges::all_of(std::span(windows).last(tile.outputs.size()), is_whole);
  if (Fault fault = (splits ? check_split : check_winograd)(state, stage, tile.outputs)) return *fault;
  return splits ? step::Rewrite{stage, name_of(tile, kSplitPrefix)} : winograd_step(stage, std::move(tile));
}

step::Rewrite rewrite_named(StageId stage, std::string name) {
  WinogradTile tile = tile_named(name, kPrefix);
  return {stage, std::move(name), std::move(tile)};
}

bool uses_winograd(std::span<const Step> steps) {
  return std::ranges::any_of(steps, [](const Step& step) {
    const auto* rewrite = std::get_if<step::Rewrite>(&step);
    return rewrite != nullptr &&
           (rewrite->algorithm.starts_with(kPrefix) || *rewrite == algorithm_step(rewrite->stage, Algorithm::Strassen));
  });
}

std::vector<Window> all_windows(const State& state, StageId id) {
  const Stage& stage = state.stage(id);
  const auto pair = factors(state, stage);
  if (!pair) return {};
  const Load& input = *(*pair)[0].as<Load>();
  const Access& weights = (*pair)[1].as<Load>()->access;
  if (!std::isfinite(input.fill.real) || follows_sizes(stage, weights)) return {};

  std::vector<Window> windows;
  for (const Index& index : input.access.indices) {
    std::vector<Affine::Term> terms = index.affine.terms();
    // A transposed convolution's phase shifts the window, and has weights of its own.
    std::erase_if(terms, [&](const Affine::Term& term) {
      const Axis& axis = stage.axes[term.variable];
      return axis.size() == 1 || (!axis.reduction && depends_on(weights, term.variable));
    });
    if (terms.size() != 2) continue;
    if (stage.axes[terms[0].variable].reduction) std::swap(terms[0], terms[1]);
    const int64_t stride = terms[0].coefficient, step = terms[1].coefficient;
    const Window window{terms[0].variable, terms[1].variable, step < 0, stride, std::abs(step)};
    const bool is_simple = window.is_dense() || std::min(stride, step) == 1;
    // Everywhere in the load, the tap and the position must move as they do here.
    const auto together = [&](const Affine& value) {
      return value.coefficient(window.position) * step == value.coefficient(window.tap) * stride;
    };
    const auto uses = [&](const Index& other) { return other.affine.coefficient(window.position) != 0; };
    if (!stage.axes[window.position].reduction && stage.axes[window.tap].reduction && is_simple &&
        std::ranges::count_if(input.access.indices, uses) == 1 &&
        std::ranges::all_of(input.access.indices, together, &Index::affine) &&
        std::ranges::all_of(input.access.guards, together, &Guard::value)) {
      windows.push_back(window);
    }
  }
  return windows;
}

std::vector<Window> winograd_windows(const State& state, StageId id) {
  std::vector<Window> windows = all_windows(state, id);
  std::erase_if(windows, [](const Window& window) { return !window.is_dense(); });
  return windows;
}

std::optional<Refusal> check_winograd(const State& state, StageId id, const std::vector<int64_t>& tile) {
  const Stage& stage = state.stage(id);
  std::vector<Window> windows = winograd_windows(state, id);
  if (windows.size() < tile.size()) {
    return refuse("{} is not a convolution with constant weights and {} windows of stride 1", stage.name, tile.size());
  }
  windows.erase(windows.begin(), windows.end() - std::ssize(tile));
  for (size_t w = 0; w < tile.size(); ++w) {
    const WindowSplit whole{.taps = stage.axes[windows[w].tap].extent};
    if (Fault fault = require_points(stage, whole, tile[w], tile.size())) return fault;
  }
  return is_integer(stage.body.dtype()) ? require_exact(state, stage, windows, tile) : std::nullopt;
}

Fault apply_winograd(State& state, const step::Rewrite& step) {
  const bool splits = step.algorithm.starts_with(kSplitPrefix);
  const bool states_tile = name_of(step.tile) == step.algorithm;
  const std::vector<int64_t> tile =
      (states_tile ? step.tile : tile_named(step.algorithm, splits ? kSplitPrefix : kPrefix)).outputs;
  if (tile.empty() || tile.size() > kMostWindows) return refuse("there is no algorithm named {}", step.algorithm);
  if (Fault fault = (splits ? check_split : check_winograd)(state, step.stage, tile)) return fault;
  std::vector<Window> sliding = (splits ? all_windows : winograd_windows)(state, step.stage);
  std::vector<Window> windows(sliding.end() - std::ssize(tile), sliding.end());
  sliding.resize(sliding.size() - tile.size());
  std::erase_if(sliding, [](const Window& window) { return window.dilation > 1; });
  std::array<Expr, 2> operands = factors(state, state.stage(step.stage)).value();
  for (Window& window : splits ? std::span(windows) : std::span<Window>()) {
    split_window(state.dag.stages[step.stage.index()], window, operands);
  }
  add_winograd_stages(state, step.stage, operands, std::move(windows), tile, std::move(sliding));
  return std::nullopt;
}

}  // namespace tilesmith
