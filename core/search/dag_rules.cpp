#include "search/dag_rules.h"

#include <algorithm>
#include <ranges>

#include "cost/estimate.h"
#include "schedule/winograd.h"
#include "search/stage_profile.h"

namespace tilesmith {
namespace {

constexpr double kMostRepeatedInstructions = 64;
constexpr int64_t kShortestSplitReduction = 4096;
constexpr double kMemoryBytesPerCycle = 4;  // for each core, with all of them reading
// Winograd's weights are up to eight times a layer's own, and the export holds them for as long as it runs.
constexpr double kBulkyWeightBytes = 48 << 20;
constexpr double kGainForBulk = 1.4;

bool is_elementwise(const Stage& stage) { return !stage.reducer && !stage.ordered; }

// How many times each element of the stage's result is read.
double times_read(const State& state, StageId id) {
  const TensorId tensor = state.stage(id).store.tensor;
  double reads = 0;
  for (const StageId reader : state.readers(tensor)) {
    const Stage& stage = state.stage(reader);
    std::vector<Affine> places;
    for (const Load* load : stage.loads()) {
      if (load->access.tensor != tensor) continue;
      const Affine place = flat_offset(state.dag.tensor(tensor), load->access);
      if (std::ranges::count(places, place) == 0) places.push_back(place);
    }
    reads += static_cast<double>(places.size() * stage.spatial_size()) * static_cast<double>(stage.reduction_size());
  }
  return reads / static_cast<double>(state.stage(id).spatial_size());
}

// A convolution, as the sizes that decide whether Winograd pays.
struct Convolution {
  std::vector<int64_t> outputs, taps;  // by window
  double images = 1, channels = 1, filters = 1, groups = 1;
  double unpadded = 1;  // the share of its terms that the direct algorithm does not skip

  double weight_bytes(const std::vector<int64_t>& tile) const {
    double bytes = groups * channels * filters * sizeof(float);
    for (size_t w = 0, first = taps.size() - tile.size(); w < taps.size(); ++w)
      bytes *= static_cast<double>(w < first ? taps[w] : taps[w] + tile[w - first] - 1);
    return bytes;
  }

  // With no tile, the direct algorithm. Weights are taken to come from memory, as they do in most models.
  double cycles(const std::vector<int64_t>& tile, const Target& target) const {
    double tiles = images, points = 1, depth = channels;
    for (size_t w = 0, first = taps.size() - tile.size(); w < taps.size(); ++w) {
      tiles *= static_cast<double>(w < first ? outputs[w] : ceil_div(outputs[w], tile[w - first]));
      (w < first ? depth : points) *= static_cast<double>(w < first ? taps[w] : taps[w] + tile[w - first] - 1);
    }
    const double vectors = groups * points * tiles / target.lanes();
    const double products = vectors * filters * (depth + 8) / 2 * std::max(1.0, 4 / tiles);
    const double weights = weight_bytes(tile);
    if (tile.empty()) return overlapped(unpadded * products, weights / kMemoryBytesPerCycle);
    const double transforms = vectors * (channels + filters) * (2.0 * static_cast<double>(tile.size()) + 2);
    const double total = overlapped(products, weights / kMemoryBytesPerCycle) + transforms;

    // Unless the weights stay in the second level, the transformed input goes out to the third and comes back. So do
    // the products, or else the weights are read again for each cacheful of them.
    const double room = 0.6 * static_cast<double>(target.l2_bytes);
    const double channel_bytes = groups * points * tiles * sizeof(float);
    if (weights < room || channel_bytes * (channels + filters) < 2 * room * target.threads) return total;
    const double rate = target.l3_bytes_per_cycle();
    const double reading_again = std::max(0.0, weights * channel_bytes * filters / room / rate - products);
    return total + 2 * channel_bytes * channels / rate + std::min(2 * channel_bytes * filters / rate, reading_again);
  }
};

// A decision's value is the tile's digits, such as 44. Zero is the direct algorithm.
std::vector<int64_t> tile_of(int64_t digits) {
  std::vector<int64_t> tile;
  for (; digits > 0; digits /= 10) tile.insert(tile.begin(), digits % 10);
  return tile;
}

// The share of a window's positions and taps that lie inside the input.
double unpadded_share(const StageProfile& profile, const Window& window) {
  const int64_t positions = profile.extents[window.position], taps = profile.extents[window.tap];
  for (const Guard& guard : profile.body[profile.other].access.guards) {
    if (guard.value.coefficient(window.position) != 1) continue;
    int64_t inside = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t first = guard.value.constant() + tap * guard.value.coefficient(window.tap);
      inside += std::max<int64_t>(std::min(first + positions, guard.extent) - std::max<int64_t>(first, 0), 0);
    }
    return static_cast<double>(inside) / static_cast<double>(positions * taps);
  }
  return 1;
}

void choose_winograd(Sketch& sketch, StageId id) {
  const std::vector<Window> windows = winograd_windows(sketch.state(), id);
  if (windows.empty()) return;
  const StageProfile profile(sketch.state(), id);
  if (profile.panels < 0) return;
  const auto product = [&](const std::vector<int>& axes) {
    double size = 1;
    for (const int axis : axes) size *= static_cast<double>(profile.extents[axis]);
    return size;
  };
  Convolution conv{.images = product(profile.rows),
                   .channels = product(profile.reductions),
                   .filters = product(profile.columns),
                   .groups = product(profile.batch)};
  for (const Window& window : windows) {
    conv.images /= static_cast<double>(conv.outputs.emplace_back(profile.extents[window.position]));
    conv.channels /= static_cast<double>(conv.taps.emplace_back(profile.extents[window.tap]));
    if (&window != &windows.back())
      conv.unpadded *= unpadded_share(profile, window);  // the last is in the register tile
  }
  if (std::min(conv.channels, conv.filters) < 8) return;

  const auto cycles = [&](int64_t digits) { return conv.cycles(tile_of(digits), sketch.target()); };
  std::vector<int64_t> options{0};
  const std::vector<int64_t> known =
      windows.size() == 1 ? std::vector<int64_t>{2, 3, 4, 5} : std::vector<int64_t>{22, 24, 33, 44, 55, 222, 244, 444};
  for (const int64_t digits : known) {
    const std::vector<int64_t> tile = tile_of(digits);
    const auto suits = [](int64_t outputs, int64_t taps) { return outputs + taps - 1 <= kMostWinogradPoints; };
    if (tile.size() <= windows.size() && std::equal(tile.rbegin(), tile.rend(), conv.taps.rbegin(), suits))
      options.push_back(digits);
  }
  const auto is_bulky = [&](int64_t digits) {
    return digits > 0 && conv.weight_bytes(tile_of(digits)) > kBulkyWeightBytes;
  };
  const double lean = cycles(
      std::ranges::min(options, {}, [&](int64_t digits) { return std::pair(is_bulky(digits), cycles(digits)); }));
  std::erase_if(options, [&](int64_t digits) { return is_bulky(digits) && kGainForBulk * cycles(digits) > lean; });
  const int64_t best =
      std::ranges::min(options, {}, [&](int64_t digits) { return cycles(digits) * (digits > 0 ? 1.15 : 1); });
  std::erase_if(options, [&](int64_t digits) { return cycles(digits) > 1.6 * cycles(best); });
  const int64_t chosen = sketch.choose(id, "winograd", options, best);
  if (chosen > 0) sketch.apply(winograd_step(id, {tile_of(chosen)}));
}

}  // namespace

void merge_elementwise(Sketch& sketch) {
  const State& state = sketch.state();
  // Last first, so that a value with several uses in one chain has one reader by its turn.
  for (const std::vector<StageId> order = state.order; const StageId id : order | std::views::reverse) {
    const TensorId tensor = state.stage(id).store.tensor;
    const std::vector<StageId> readers = state.readers(tensor);
    if (is_elementwise(state.stage(id)) && readers.size() == 1 && is_elementwise(state.stage(readers[0])) &&
        times_read(state, id) <= 1 && !state.is_constant(tensor)) {
      sketch.apply(step::Inline{id});
    }
  }
  for (const std::vector<StageId> order = state.order; const StageId id : order) {
    if (!is_elementwise(state.stage(id))) continue;
    std::vector<TensorId> sources;
    for (const Load* load : state.stage(id).loads()) sources.push_back(load->access.tensor);
    std::ranges::sort(sources, std::greater());
    for (const TensorId source : sources) {
      if (!state.is_constant(source) && sketch.apply(step::Inline{id, source})) break;
    }
  }
}

void inline_cheap_stages(Sketch& sketch) {
  const State& state = sketch.state();
  for (const std::vector<StageId> order = state.order; const StageId id : order | std::views::reverse) {
    const Stage& stage = state.stage(id);
    const TensorId tensor = stage.store.tensor;
    if (!is_elementwise(stage) || state.dag.tensor(tensor).role != Role::Temporary || state.writers(tensor).size() > 1)
      continue;
    const std::vector<const Load*> loads = stage.loads();
    const auto looks_up = [](const Load* load) { return !load->access.is_affine(); };
    const double instructions =
        instruction_count(stage.body) + 8.0 * static_cast<double>(std::ranges::count_if(loads, looks_up));
    const double repeated = instructions * (times_read(state, id) - 1);
    if (repeated > kMostRepeatedInstructions || (instructions > 0 && state.is_constant(tensor))) continue;
    if (sketch.choose(id, "inline", repeated <= 2)) sketch.apply(step::Inline{id});
  }
}

void choose_algorithms(Sketch& sketch) {
  for (const std::vector<StageId> order = sketch.state().order; const StageId id : order) choose_winograd(sketch, id);
}

void split_reductions(Sketch& sketch) {
  const int64_t wanted = int64_t{8} * sketch.target().threads;  // independent sums
  for (const std::vector<StageId> order = sketch.state().order; const StageId id : order) {
    const Stage& stage = sketch.state().stage(id);
    if (stage.reduction_size() < kShortestSplitReduction || stage.spatial_size() >= 4 * wanted) continue;
    const StageProfile profile(sketch.state(), id);
    const auto divisible = [&](int axis) {
      return profile.extents[axis] % 2 == 0 || profile.extents[axis] <= 8 * wanted;
    };
    const auto axis = std::ranges::find_if(profile.reductions, divisible);
    if (axis == profile.reductions.end()) continue;
    std::vector<int64_t> options;
    for (int64_t parts = 1; parts <= 8 * wanted; ++parts) {
      if (profile.extents[*axis] % parts == 0) options.push_back(parts);
    }
    const auto enough = std::ranges::lower_bound(options, ceil_div(wanted, stage.spatial_size()));
    const int64_t parts = sketch.choose(id, "parts", options, enough != options.end() ? *enough : options.back());
    if (parts > 1) sketch.apply(step::SplitReduction{id, *axis, parts});
  }
}

}  // namespace tilesmith
