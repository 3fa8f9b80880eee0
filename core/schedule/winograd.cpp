// Which stages and tiles Winograd's algorithm applies to, and the names of its steps.
#include "schedule/winograd.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "compute/product.h"
#include "schedule/apply.h"
#include "schedule/operand_rewrites.h"
#include "schedule/toom_cook.h"
#include "schedule/winograd_stages.h"

namespace tilesmith {
namespace {

constexpr std::string_view kPrefix = "winograd_";
constexpr size_t kMostWindows = 3;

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

std::string name_of(const WinogradTile& tile) { return fmt::format("{}{}", kPrefix, fmt::join(tile.outputs, "x")); }

}  // namespace

step::Rewrite winograd_step(StageId stage, WinogradTile tile) { return {stage, name_of(tile), std::move(tile)}; }

step::Rewrite rewrite_named(StageId stage, std::string name) {
  WinogradTile tile;
  for (size_t at = kPrefix.size(); at < name.size(); at += 2) tile.outputs.push_back(name[at] - '0');
  const bool known = tile.outputs.size() <= kMostWindows && name_of(tile) == name;
  return {stage, std::move(name), known ? std::move(tile) : WinogradTile()};
}

bool uses_winograd(std::span<const Step> steps) {
  return std::ranges::any_of(steps, [](const Step& step) {
    const auto* rewrite = std::get_if<step::Rewrite>(&step);
    return rewrite != nullptr && rewrite->algorithm.starts_with(kPrefix);
  });
}

std::vector<Window> winograd_windows(const State& state, StageId id) {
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
    const Window window{terms[0].variable, terms[1].variable, terms[1].coefficient < 0};
    // Everywhere in the load, a step of the tap must be a step of the position.
    const auto together = [&](const Affine& value) {
      return value.coefficient(window.position) == value.coefficient(window.tap) * (window.reversed ? -1 : 1);
    };
    const auto uses = [&](const Index& other) { return other.affine.coefficient(window.position) != 0; };
    if (!stage.axes[window.position].reduction && stage.axes[window.tap].reduction && terms[0].coefficient == 1 &&
        std::ranges::count_if(input.access.indices, uses) == 1 &&
        std::ranges::all_of(input.access.indices, together, &Index::affine) &&
        std::ranges::all_of(input.access.guards, together, &Guard::value)) {
      windows.push_back(window);
    }
  }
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
    const int64_t taps = stage.axes[windows[w].tap].extent;
    if (tile[w] < 2 || tile[w] + taps - 1 > kMostWinogradPoints) {
      return refuse("{} has {} taps, which do not suit a tile of {}", stage.name, taps, tile[w]);
    }
  }
  return is_integer(stage.body.dtype()) ? require_exact(state, stage, windows, tile) : std::nullopt;
}

Fault apply(State& state, const step::Rewrite& step) {
  if (const std::optional<OperandRewrite> kind = operand_rewrite_named(step.algorithm)) {
    return rewrite_operand(state, step.stage, *kind);
  }
  const bool named_only = name_of(step.tile) != step.algorithm;
  const std::vector<int64_t> tile = (named_only ? rewrite_named(step.stage, step.algorithm) : step).tile.outputs;
  if (tile.empty() || tile.size() > kMostWindows) return refuse("there is no algorithm named {}", step.algorithm);
  if (Fault fault = check_winograd(state, step.stage, tile)) return fault;
  std::vector<Window> windows = winograd_windows(state, step.stage);
  windows.erase(windows.begin(), windows.end() - std::ssize(tile));
  add_winograd_stages(state, step.stage, factors(state, state.stage(step.stage)).value(), std::move(windows), tile);
  return std::nullopt;
}

}  // namespace tilesmith
