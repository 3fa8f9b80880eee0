// Offers a convolution the Winograd tiles that should be about as fast as the best way to compute it.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>
#include <vector>

#include "cost/machine_model.h"
#include "schedule/algorithms.h"
#include "schedule/window_splits.h"
#include "schedule/winograd.h"
#include "search/dag_rules.h"
#include "search/decisions.h"
#include "search/stage_profile.h"

namespace tilesmith {
namespace {

constexpr double kFewestChannels = 8;        // and filters, to repay the transforms
constexpr double kShortestDepth = 32;        // of the products' sums, with fewer channels than that
constexpr double kFewChannelsVectors = 1.5;  // that transforming them is worth, as their lanes lie apart
constexpr double kGainToPrefer = 1.15;       // over the direct algorithm, which is more exact
constexpr double kWorstOffered = 1.6;        // times the preferred algorithm's cycles
// Winograd's weights are up to eight times a layer's own, and the export holds them for as long as it runs.
constexpr double kBulkyWeightBytes = 48 << 20;
constexpr double kGainForBulk = 1.4;
constexpr double kPlacesInRange[] = {0.4, 0.65, 0.9};  // on a logarithmic scale; a batch goes half as far

struct Variant {
  WinogradTile tile;         // none for the direct algorithm
  bool in_each_run = false;  // of floats: the weights are transformed then, and take nothing of the budget

  bool is_direct() const { return tile.outputs.empty(); }
  // The decision's value, which stores hold: the tile as digits.
  int64_t option() const {
    int64_t digits = 0;
    for (const int64_t size : tile.outputs) digits = 10 * digits + size;
    return digits;
  }
};

const Variant kDirect{};
const std::vector<Variant> kForBytes{{{{4}}}, {{{2, 2}}}, {{{2, 4}}}, {{{3, 3}}}, {{{3, 4}}}, {{{4, 4}}}};

// A convolution under one variant, as the sizes of its products.
struct Tiling {
  double tiles = 1, points = 1;
  double depth = 1;          // of each sum
  double input_vectors = 1;  // that are transformed for each tile and point
  double passes = 0;         // of the transforms, as so many along a small window
};

// A convolution, as the sizes that decide whether Winograd pays.
struct Convolution {
  std::vector<Window> windows;
  std::vector<int64_t> outputs, taps;  // by window
  double images = 1, channels = 1, filters = 1, groups = 1;
  double unpadded = 1;  // the share of its terms that the direct algorithm does not skip
  bool is_shared = false;

  Tiling tiling(const std::vector<int64_t>& tile, const MachineModel& machine) const {
    Tiling all{images, 1, channels, channels < kFewestChannels ? kFewChannelsVectors : channels / machine.lanes};
    for (size_t w = 0, first = taps.size() - tile.size(); w < taps.size(); ++w) {
      if (w < first) {
        all.tiles *= static_cast<double>(outputs[w]);
        all.depth *= static_cast<double>(taps[w]);
        all.input_vectors *= static_cast<double>(windows[w].dilation > 1 ? taps[w] : windows[w].stride);
        continue;
      }
      const WindowSplit split = split_of(windows[w], taps[w]);
      const int64_t size = tile[w - first], points = split.points(size);
      all.tiles *= static_cast<double>(split.phases * ceil_div(outputs[w], split.phases * size));
      all.points *= static_cast<double>(points);
      all.depth *= static_cast<double>(split.parts);
      all.input_vectors *= static_cast<double>(split.parts);
      all.passes += split.stride > 1               ? machine.strided_transform_factor
                    : points > kMostWinogradPoints ? machine.large_transform_factor
                                                   : 1;
    }
    return all;
  }

  double weight_bytes(const Tiling& tiling) const {
    return groups * tiling.points * tiling.depth * filters * sizeof(float);
  }

  // For bytes, whose weights are transformed in each run. A term costs `each` instructions.
  double integer_cycles(const std::vector<int64_t>& tile, const MachineModel& machine, double each) const {
    double tiles = images, points = 1;
    for (size_t w = 0; w < taps.size(); ++w) {
      tiles *= static_cast<double>(tile.empty() ? outputs[w] : ceil_div(outputs[w], tile[w]));
      points *= static_cast<double>(tile.empty() ? taps[w] : taps[w] + tile[w] - 1);
    }
    const double vectors = groups * points / machine.lanes;
    const double terms = vectors * tiles * filters * channels * each / machine.arithmetic_ports;
    if (tile.empty()) return unpadded * terms;
    const double transform =
        machine.transform_cycles_per_window * static_cast<double>(tile.size()) + machine.transform_move_cycles;
    // The input and the weights have two values in each lane of a float.
    return terms + vectors * (tiles * (channels / 2 + filters) * transform +
                              channels * filters / 2 * machine.weight_transform_cycles);
  }

  // With no tile, the direct algorithm. Weights are taken to come from memory, as they do in most models.
  double cycles(const Variant& variant, const MachineModel& machine) const {
    const std::vector<int64_t>& tile = variant.tile.outputs;
    const Tiling sizes = tiling(tile, machine);
    const auto [tiles, points, depth, input_vectors, passes] = sizes;
    const double vectors = groups * points * tiles / machine.lanes;
    const double filled = std::ceil(filters / machine.lanes) * machine.lanes;
    const double products = vectors * filled * (depth + machine.sum_start_terms) / machine.arithmetic_ports *
                            std::max(1.0, machine.rows_to_fill_ports / tiles);
    const double weights = weight_bytes(sizes);
    const double fetching = weights / machine.memory_bytes_per_cycle;
    if (tile.empty()) return machine.overlapped(unpadded * products, fetching);
    const double inputs = input_vectors * machine.lanes;
    const double transforms =
        vectors * (inputs + filters) * (machine.transform_cycles_per_window * passes + machine.transform_move_cycles);
    const double making = weights / sizeof(float) / machine.lanes * machine.float_transform_cycles +
                          weight_bytes(tiling({}, machine)) / machine.memory_bytes_per_cycle;
    const double total =
        transforms + (variant.in_each_run ? products + making : machine.overlapped(products, fetching));

    // Unless the weights stay in the second level, the transformed input goes further out and comes back. So do
    // the products, or else the weights are read again for each cacheful of them.
    const double room = machine.l2_kept_share * machine.l2_bytes;
    const double channel_bytes = groups * points * tiles * sizeof(float);
    const double each_side = channel_bytes * (inputs + filters) / 2;  // the mean of the input and the products
    if (weights < room || each_side < room * machine.threads) return total;
    const double rate = machine.l3_bytes_per_cycle;
    const auto out_and_back = [&](double count) {
      const bool stays = channel_bytes * count < machine.l3_bytes / 2;
      return 2 * channel_bytes * count / (stays ? rate : machine.memory_bytes_per_cycle);
    };
    const double reading_again = std::max(0.0, weights * channel_bytes * filters / room / rate - products);
    return total + out_and_back(inputs) + std::min(out_and_back(filters), reading_again);
  }
};

using Convolutions = std::vector<Convolution>;  // one layer, at several sizes

// The share of a window's positions and taps that lie inside the input.
double unpadded_share(const StageProfile& profile, const Window& window) {
  const int64_t positions = profile.extents[window.position], taps = profile.extents[window.tap];
  for (const Guard& guard : profile.body[profile.other].access.guards) {
    if (window.stride > 1 || guard.value.coefficient(window.position) != 1) continue;
    int64_t inside = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t first = guard.value.constant() + tap * guard.value.coefficient(window.tap);
      inside += std::max<int64_t>(std::min(first + positions, guard.extent) - std::max<int64_t>(first, 0), 0);
    }
    return static_cast<double>(inside) / static_cast<double>(positions * taps);
  }
  return 1;
}

Convolution as_convolution(const StageProfile& profile, const std::vector<Window>& windows, const Spans& extents) {
  const auto product = [&](const std::vector<int>& axes) {
    double size = 1;
    for (const int axis : axes) size *= static_cast<double>(extents[axis]);
    return size;
  };
  Convolution conv{.windows = windows,
                   .images = product(profile.rows),
                   .channels = product(profile.reductions),
                   .filters = product(profile.columns),
                   .groups = product(profile.batch),
                   .is_shared = profile.shares_panels};
  for (const Window& window : windows) {
    conv.images /= static_cast<double>(conv.outputs.emplace_back(extents[window.position]));
    conv.channels /= static_cast<double>(conv.taps.emplace_back(profile.extents[window.tap]));
    if (&window != &windows.back() && !conv.is_shared)
      conv.unpadded *= unpadded_share(profile, window);  // the last is in the register tile
  }
  return conv;
}

// The tasks that share weights must agree on their transform. So each weighs the same few images, and not its own size.
Convolutions at_deciding_sizes(const State& state, StageId id) {
  const std::vector<Window> windows =
      (is_integer(state.stage(id).body.dtype()) ? winograd_windows : all_windows)(state, id);
  if (windows.empty()) return {};
  const StageProfile profile(state, id);
  if (profile.panels < 0) return {};
  if (!profile.shares_panels) return {as_convolution(profile, windows, profile.extents)};
  Convolutions all;
  for (const double place : kPlacesInRange) {
    Spans extents = profile.extents;
    for (const int axis : profile.rows) {
      const Size size = profile.stage.axes[axis].size();
      const double low = std::max(1.0, static_cast<double>(size.low()));
      const bool slides = std::ranges::count(windows, axis, &Window::position) > 0;
      extents[axis] = std::llround(low * std::pow(static_cast<double>(size.high()) / low, slides ? place : place / 2));
    }
    all.push_back(as_convolution(profile, windows, extents));
  }
  return all;
}

template <typename Cycles>
double geometric_mean(const Convolutions& sizes, Cycles cycles) {
  double product = 1;
  for (const Convolution& conv : sizes) product *= cycles(conv);
  return std::pow(product, 1.0 / static_cast<double>(sizes.size()));
}

// The batched product among the stages that Winograd's rewrite has put before `id`.
StageId products_before(const State& state, StageId id) {
  const auto is_product = [&](StageId one) { return weighted_product(state, one).has_value(); };
  return *std::find_if(std::ranges::find(state.order | std::views::reverse, id), state.order.rend(), is_product);
}

template <typename Cycles>
Variant choose_variant(Sketch& sketch, StageId id, const Convolution& conv, const std::vector<Variant>& variants,
                       Cycles cycles) {
  const Variant best = std::ranges::min(
      variants, {}, [&](const Variant& one) { return cycles(one) * (one.is_direct() ? 1 : kGainToPrefer); });
  std::vector<int64_t> options;
  for (const Variant& variant : variants) {
    if (!conv.is_shared && cycles(variant) <= kWorstOffered * cycles(best)) options.push_back(variant.option());
  }
  const int64_t option = sketch.decide({id, DecisionKind::Winograd}, options, best.option());
  const auto chosen = std::ranges::find(variants, option, &Variant::option);
  check(chosen != variants.end(), "a chooser returns one of the options");
  if (chosen->is_direct() || !sketch.apply(*fitting_winograd_step(sketch.state(), id, chosen->tile))) return kDirect;
  if (chosen->in_each_run)
    sketch.apply(algorithm_step(products_before(sketch.state(), id), Algorithm::WeightsInEachRun));
  return *chosen;
}

Variant choose_for_floats(Sketch& sketch, StageId id, const Convolutions& sizes) {
  const Convolution& conv = sizes.front();
  const MachineModel machine(sketch.target());
  const auto cycles = [&](const Variant& variant) {
    return geometric_mean(sizes, [&](const Convolution& one) { return one.cycles(variant, machine); });
  };
  const auto bytes = [&](const Variant& variant) {
    return conv.weight_bytes(conv.tiling(variant.tile.outputs, machine));
  };
  const auto is_small_and_dense = [&](const Variant& variant) {
    const std::vector<int64_t>& tile = variant.tile.outputs;
    const auto fits = [](int64_t size, int64_t taps) { return size + taps - 1 <= kMostWinogradPoints; };
    return std::ranges::all_of(std::span(conv.windows).last(tile.size()), &Window::is_dense) &&
           std::equal(tile.rbegin(), tile.rend(), conv.taps.rbegin(), fits);
  };
  const bool varies = sketch.state().varies;
  std::vector<Variant> variants{kDirect};
  const auto offer = [&](const Variant& variant) {
    if (!fitting_winograd_step(sketch.state(), id, variant.tile)) return;
    const Tiling tiling = conv.tiling(variant.tile.outputs, machine);
    if (conv.channels < kFewestChannels && (tiling.depth < kShortestDepth || varies)) return;
    // No search checks the tile of shared weights, and it must serve small images too.
    if (conv.is_shared && conv.taps.size() > 1 && !is_small_and_dense(variant)) return;
    if (cycles(variant) < cycles(kDirect) * kWorstOffered) variants.push_back(variant);
  };
  // With a stride, each further window gains less, and multiplies the weights by more.
  const bool takes_one = conv.taps.size() == 1 || conv.windows.back().stride > 1;
  // Few channels fill no vector, and each pass of the input's transform pays for that.
  const bool takes_more = conv.channels >= kFewestChannels;
  for (const WinogradTile& tile : usual_winograd_tiles()) {
    if (tile.outputs.size() == 1 ? takes_one : takes_more) offer({tile});
  }

  const auto is_bulky = [&](const Variant& variant) {
    return !variant.is_direct() && bytes(variant) > kBulkyWeightBytes;
  };
  const double lean =
      cycles(std::ranges::min(variants, {}, [&](const Variant& one) { return std::pair(is_bulky(one), cycles(one)); }));
  double for_free = cycles(kDirect);
  for (const Variant& one : variants) for_free = std::min(for_free, cycles({one.tile, true}));
  for (Variant& one : variants | std::views::drop(1)) {
    const bool is_kept = (!is_bulky(one) || kGainForBulk * cycles(one) <= lean) &&
                         (conv.is_shared || sketch.affords({id, bytes(one) - bytes(kDirect), for_free - cycles(one)}));
    one.in_each_run = !is_kept;
  }
  if (conv.is_shared) std::erase_if(variants, [](const Variant& one) { return one.in_each_run; });
  Variant chosen = choose_variant(sketch, id, conv, variants, cycles);
  if (!conv.is_shared && !chosen.in_each_run) sketch.spend(bytes(chosen) - bytes(kDirect));
  return chosen;
}

// The products are of int16, which costs nothing more where bytes would be widened anyway.
Variant choose_for_bytes(Sketch& sketch, StageId id, const Convolutions& sizes) {
  const Convolution& conv = sizes[sizes.size() / 2];
  const DotProduct* direct = best_dot_product(sketch.target(), DType::UInt8, DType::Int8);
  const DotProduct* wide = best_dot_product(sketch.target(), DType::Int16, DType::Int16);
  if (direct == nullptr || wide == nullptr || conv.channels < kFewestChannels) return kDirect;
  std::vector<Variant> variants{kDirect};
  for (const Variant& variant : kForBytes) {
    const std::vector<int64_t>& tile = variant.tile.outputs;
    if (tile.size() != conv.taps.size() || check_winograd(sketch.state(), id, tile)) continue;
    double tiles = conv.images;
    for (size_t w = 0; w < tile.size(); ++w) tiles *= static_cast<double>(ceil_div(conv.outputs[w], tile[w]));
    if (tiles >= kLeastReuseToPack) variants.push_back(variant);
  }
  const MachineModel machine(sketch.target());
  return choose_variant(sketch, id, conv, variants, [&](const Variant& variant) {
    const DotProduct& dot = variant.is_direct() ? *direct : *wide;
    return geometric_mean(sizes, [&](const Convolution& one) {
      return one.integer_cycles(variant.tile.outputs, machine, MachineModel::instructions(dot) / dot.steps);
    });
  });
}

}  // namespace

bool choose_winograd(Sketch& sketch, StageId id) {
  const Convolutions sizes = at_deciding_sizes(sketch.state(), id);
  if (sizes.empty() || sizes.front().filters < kFewestChannels) return false;
  const bool of_bytes = is_integer(sketch.state().stage(id).body.dtype());
  return !(of_bytes ? choose_for_bytes : choose_for_floats)(sketch, id, sizes).is_direct();
}

}  // namespace tilesmith
