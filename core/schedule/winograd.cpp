// The rewrite makes one small stage for each window on each of three paths, and one batched product:
//   input -> V, weights -> U, M = sum(channels) V * U, M -> result.
// Each small stage multiplies by a table along one window. Unrolled, a table's zeros and ones cost nothing.
#include "schedule/winograd.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "compute/product.h"
#include "schedule/apply.h"
#include "schedule/operand_rewrites.h"

namespace tilesmith {
namespace {

constexpr std::string_view kPrefix = "winograd_";
constexpr size_t kMostWindows = 3;
constexpr std::array<double, kMostWinogradPoints - 1> kPoints = {0, 1, -1, 2, -2};  // and infinity

// Toom-Cook: result = output * ((weights * taps) . (input * values)). Each matrix is row-major.
struct Transforms {
  std::vector<float> input, weights, output;
};

Transforms toom_cook(int64_t outputs, int64_t taps) {
  const int64_t points = outputs + taps - 1;
  Transforms made{.output = std::vector<float>(outputs * points)};
  for (int64_t p = 0; p < points; ++p) {
    const bool infinite = p == points - 1;
    std::vector<double> product(points);  // the polynomial with a root at each other finite point
    product[0] = 1;
    double scale = 1;
    for (int64_t other = 0; other < points - 1; ++other) {
      if (other == p) continue;
      for (int64_t i = points - 1; i >= 0; --i) product[i] = (i > 0 ? product[i - 1] : 0) - kPoints[other] * product[i];
      if (!infinite) scale *= kPoints[p] - kPoints[other];
    }
    const auto power = [&](int64_t i, int64_t count) { return infinite ? i == count - 1 : std::pow(kPoints[p], i); };
    for (const double coefficient : product) made.input.push_back(static_cast<float>(coefficient));
    for (int64_t i = 0; i < taps; ++i) made.weights.push_back(static_cast<float>(power(i, taps) / scale));
    for (int64_t i = 0; i < outputs; ++i) made.output[i * points + p] = static_cast<float>(power(i, outputs));
  }
  return made;
}

// The input, then the weights.
std::optional<std::array<Expr, 2>> factors(const State& state, const Stage& stage) {
  const std::optional<Product> product = match_product(stage);
  if (!product || product->dtype != DType::Float32 || !product->has_plain_operands()) return std::nullopt;
  std::array<Expr, 2> pair{product->factors[0].read, product->factors[1].read};
  for (const Expr& factor : pair) {
    if (!factor.as<Load>()->access.is_affine()) return std::nullopt;
  }
  if (state.is_constant(pair[0].as<Load>()->access.tensor)) std::swap(pair[0], pair[1]);
  if (!state.is_constant(pair[1].as<Load>()->access.tensor)) return std::nullopt;
  return pair;
}

// Every new stage has the old stage's axes, in their places. A window's position counts tiles, and its tap counts
// points in the tile. Axes that a stage does not use have an extent of 1.
class Rewriter {
 public:
  Rewriter(State& state, StageId id, std::vector<Window> windows, std::vector<int64_t> tile)
      : state_(state), id_(id), old_(state.stage(id)), windows_(std::move(windows)), tile_(std::move(tile)) {
    const std::array<Expr, 2> pair = *factors(state, old_);
    input_ = pair[0];
    weights_ = pair[1];
    for (size_t w = 0; w < windows_.size(); ++w) matrices_.push_back(toom_cook(tile_[w], taps(w)));
  }

  void run() {
    const Value input = transformed_input();
    const Value weights = transformed_weights();
    Stage product{.name = old_.name + "_products", .axes = old_.axes, .reducer = Op::Add};
    for (size_t w = 0; w < windows_.size(); ++w) {
      product.axes[windows_[w].position].extent = windows_[w].position == last_position() ? input.tiles : 1;
      product.axes[windows_[w].tap] = input.axes[windows_[w].tap];
    }
    // The product has one axis for all tiles, so that its register tile need not divide a row of them.
    std::vector<Affine> values = identity();
    for (const Window& window : windows_) {
      if (window.position != last_position()) values[window.position] = 0;
    }
    product.axes[last_position()].name = "tile";
    product.body = substitute(input.element, values) * weights.element;
    Value result = add_stage(std::move(product), old_store_order(), true);
    for (size_t w = 0; w < windows_.size(); ++w)
      result.axes[windows_[w].position] = {old_.axes[windows_[w].position].name, tiles(w)};
    values[last_position()] = tile_number(result.axes);
    result.element = substitute(result.element, values);
    finish(std::move(result));
  }

 private:
  // An element as an expression of the axes, and the extents over which it is defined.
  struct Value {
    Expr element;
    std::vector<Axis> axes;
    int64_t tiles = 1;
  };

  int64_t taps(size_t w) const { return old_.axes[windows_[w].tap].extent; }
  int64_t points(size_t w) const { return tile_[w] + taps(w) - 1; }
  int64_t tiles(size_t w) const { return ceil_div(old_.axes[windows_[w].position].extent, tile_[w]); }
  int last_position() const { return windows_.back().position; }

  std::vector<Affine> identity() const {
    std::vector<Affine> values;
    for (int axis = 0; axis < std::ssize(old_.axes); ++axis) values.push_back(Affine::variable(axis));
    return values;
  }

  Affine tile_number(const std::vector<Axis>& axes) const {
    Affine number;
    for (const Window& window : windows_) {
      number = number * axes[window.position].extent + Affine::variable(window.position);
    }
    return number;
  }

  // The axes in no window, from the largest stride in an access to the smallest.
  std::vector<int> other_axes(const Access& access) const {
    const Affine offset = flat_offset(state_.dag.tensor(access.tensor), access);
    std::vector<int> axes;
    for (int axis = 0; axis < std::ssize(old_.axes); ++axis) {
      const auto in_window = [&](const Window& window) { return window.position == axis || window.tap == axis; };
      if (std::ranges::none_of(windows_, in_window) && old_.axes[axis].extent > 1 && depends_on(access, axis)) {
        axes.push_back(axis);
      }
    }
    std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return std::abs(offset.coefficient(axis)); });
    return axes;
  }

  bool is_channel(int axis) const { return depends_on(weights_.as<Load>()->access, axis); }
  std::vector<int> channels_last(std::vector<int> axes) const {
    std::ranges::stable_partition(axes, [&](int axis) { return !is_channel(axis); });
    return axes;
  }
  std::vector<int> old_store_order() const { return channels_last(other_axes(old_.store)); }

  // Stores a stage in a new tensor: the points, then `others`, with the tiles before the channels. The product's
  // tensors have one dimension for all tiles.
  Value add_stage(Stage stage, const std::vector<int>& others, bool of_product) {
    Value value{.axes = stage.axes};
    value.axes.resize(old_.axes.size());
    Shape shape;
    const auto dimension = [&](const Affine& index, int64_t extent) {
      stage.store.indices.emplace_back(index);
      shape.push_back(extent);
    };
    for (const Window& window : windows_) {
      dimension(Affine::variable(window.tap), stage.axes[window.tap].extent);
      value.tiles *= stage.axes[window.position].extent;
    }
    const auto whole_axis = [&](int axis) {
      if (stage.axes[axis].extent > 1) dimension(Affine::variable(axis), stage.axes[axis].extent);
    };
    const auto channels = std::ranges::find_if(others, [&](int axis) { return is_channel(axis); });
    std::for_each(others.begin(), channels, whole_axis);
    if (of_product) {
      dimension(tile_number(stage.axes), value.tiles);
    } else {
      std::ranges::for_each(windows_, whole_axis, &Window::position);
    }
    std::for_each(channels, others.end(), whole_axis);

    // A tile's points lie a plane apart. An odd number of cache lines keeps them in different cache sets.
    Strides strides = row_major_strides(shape);
    const int64_t plane = strides[windows_.size() - 1];
    for (size_t w = 0; w < windows_.size(); ++w) strides[w] = strides[w] / plane * (ceil_div(plane, 16) | 1) * 16;
    stage.store.tensor = state_.dag.add_tensor({.name = stage.name, .shape = shape, .strides = strides});
    value.element = state_.dag.load(stage.store.tensor, stage.store.indices);
    for (Axis& axis : value.axes) axis = axis.reduction ? Axis{axis.name} : axis;
    state_.insert_stage(std::move(stage), id_);
    return value;
  }

  // result[tap = i] = sum(j) matrix[i, j] * value[tap = j], along window w.
  Stage multiplied(const Value& value, size_t w, const std::vector<float>& matrix, const std::string& what,
                   bool backwards = false) {
    const int tap = windows_[w].tap;
    const int64_t columns = value.axes[tap].extent;
    const Shape shape{std::ssize(matrix) / columns, columns};
    const std::string name = fmt::format("{}_{}", what, old_.axes[windows_[w].position].name);
    const TensorId table = state_.dag.add_tensor({.name = name + "_matrix",
                                                  .role = Role::Table,
                                                  .shape = shape,
                                                  .table = TensorData::of(DType::Float32, shape, matrix)});
    Stage stage{.name = old_.name + "_" + name, .axes = value.axes, .reducer = Op::Add};
    stage.axes[tap].extent = shape[0];
    std::vector<Affine> values = identity();
    values[tap] = stage.add_reduction("point", columns);
    if (backwards) values[tap] = columns - 1 - values[tap];
    stage.body = state_.dag.load(table, {Affine::variable(tap), values[tap]}) * substitute(value.element, values);
    return stage;
  }

  // Makes the axes in `kept` and the windows' spatial, and all others single.
  std::vector<Axis> spatial_axes(const std::vector<int>& kept) const {
    std::vector<Axis> axes;
    for (int axis = 0; axis < std::ssize(old_.axes); ++axis) {
      axes.push_back({old_.axes[axis].name, std::ranges::count(kept, axis) ? old_.axes[axis].extent : 1});
    }
    return axes;
  }

  Value transformed_input() {
    Load load = *input_.as<Load>();
    std::vector<int> others = other_axes(load.access);
    std::vector<Affine> values = identity();
    // A window that is not transformed keeps one axis for all that it slides over, so nothing is transformed twice.
    std::vector<Affine> slid = identity();
    std::vector<Window> sliding = winograd_windows(state_, id_);
    sliding.resize(sliding.size() - windows_.size());
    for (const Window& window : sliding) std::erase(others, window.tap);
    others = channels_last(std::move(others));
    Value value{.axes = spatial_axes(others)};
    for (const Window& window : sliding) {
      const int64_t last = old_.axes[window.tap].extent - 1;
      value.axes[window.position].extent += last;
      values[window.tap] = window.reversed ? last : 0;
      slid[window.position] += window.reversed ? last - Affine::variable(window.tap) : Affine::variable(window.tap);
    }
    for (size_t w = 0; w < windows_.size(); ++w) {
      const auto [position, tap, reversed] = windows_[w];
      value.axes[position].extent = tiles(w);
      value.axes[tap].extent = points(w);
      values[position] = Affine::variable(position) * tile_[w] + Affine::variable(tap);
      values[tap] = reversed ? taps(w) - 1 : 0;
    }
    load.access = substitute(load.access, values);
    for (size_t w = 0; w < windows_.size(); ++w) {
      // The last tile may hang over. What lies there reaches no output that is stored.
      const int64_t needed = old_.axes[windows_[w].position].extent + taps(w) - 1;
      if (tiles(w) * tile_[w] + taps(w) - 1 > needed)
        load.access.guards.push_back({values[windows_[w].position], needed});
    }
    value.element = Expr({DType::Float32, std::move(load)});
    for (size_t w = 0; w < windows_.size(); ++w) {
      // Each row ends in a 1, and a sum that starts there is one instruction shorter.
      value = add_stage(multiplied(value, w, matrices_[w].input, "input", true), others, w + 1 == windows_.size());
    }
    value.element = substitute(value.element, slid);
    return value;
  }

  Value transformed_weights() {
    std::vector<int> others = other_axes(weights_.as<Load>()->access);
    std::ranges::stable_partition(others, [&](int axis) { return old_.axes[axis].reduction; });
    Value value{.axes = spatial_axes(others)};
    std::vector<Affine> values = identity();
    for (size_t w = 0; w < windows_.size(); ++w) {
      value.axes[windows_[w].tap].extent = taps(w);
      if (windows_[w].reversed) values[windows_[w].tap] = taps(w) - 1 - values[windows_[w].tap];
    }
    value.element = substitute(weights_, values);
    for (size_t w = 0; w < windows_.size(); ++w) {
      value = add_stage(multiplied(value, w, matrices_[w].weights, "weights"), others, false);
    }
    return value;
  }

  // The last of the output's transforms takes the old stage's place, with its store and epilogue.
  void finish(Value value) {
    const size_t last = windows_.size() - 1;
    for (size_t w = 0; w < last; ++w) {
      value = add_stage(multiplied(value, w, matrices_[w].output, "output"), old_store_order(), false);
    }
    Stage stage = multiplied(value, last, matrices_[last].output, "output");
    std::vector<Affine> values = identity();
    std::vector<Guard> guards;
    for (size_t w = 0; w < windows_.size(); ++w) {
      const int position = windows_[w].position;
      values[position] = Affine::variable(position) * tile_[w] + Affine::variable(windows_[w].tap);
      if (old_.axes[position].extent % tile_[w] != 0) guards.push_back({values[position], old_.axes[position].extent});
    }
    stage.name = old_.name;
    stage.store = substitute(old_.store, values);
    stage.store.guards.insert(stage.store.guards.end(), guards.begin(), guards.end());
    stage.epilogue = guard_loads(substitute(old_.epilogue, values), guards);
    state_.dag.stages[id_.index()] = std::move(stage);
    state_.reset_loops(id_);
  }

  State& state_;
  StageId id_;
  Stage old_;
  std::vector<Window> windows_;
  std::vector<int64_t> tile_;
  std::vector<Transforms> matrices_;
  Expr input_, weights_;
};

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
  if (!std::isfinite(input.fill.real)) return {};

  std::vector<Window> windows;
  for (const Index& index : input.access.indices) {
    std::vector<Affine::Term> terms = index.affine.terms();
    // A transposed convolution's phase shifts the window, and has weights of its own.
    std::erase_if(terms, [&](const Affine::Term& term) {
      const Axis& axis = stage.axes[term.variable];
      return axis.extent == 1 || (!axis.reduction && depends_on(weights, term.variable));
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

Fault apply(State& state, const step::Rewrite& step) {
  if (const std::optional<OperandRewrite> kind = operand_rewrite_named(step.algorithm)) {
    return rewrite_operand(state, step.stage, *kind);
  }
  const bool named_only = name_of(step.tile) != step.algorithm;
  const std::vector<int64_t> tile = (named_only ? rewrite_named(step.stage, step.algorithm) : step).tile.outputs;
  if (tile.empty() || tile.size() > kMostWindows) return refuse("there is no algorithm named {}", step.algorithm);
  const Stage& stage = state.stage(step.stage);
  std::vector<Window> windows = winograd_windows(state, step.stage);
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
  Rewriter(state, step.stage, std::move(windows), tile).run();
  return std::nullopt;
}

}  // namespace tilesmith
