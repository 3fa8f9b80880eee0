// The rewrite makes one small stage for each window on each of three paths, and one batched product:
//   input -> V, weights -> U, M = sum(channels) V * U, M -> result.
// Each small stage multiplies by a table along one window. Unrolled, a table's zeros and ones cost nothing.
//
// For bytes it is exact. V and U are int16, and M and the result wrap in int32 until the divisor is taken out. U would
// be four to eight times the weights' size, so each run computes it, with pairs of channels side by side as a dot
// product reads them.
#include "schedule/winograd_stages.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "schedule/apply.h"
#include "schedule/toom_cook.h"
#include "schedule/weighted_product.h"
#include "schedule/window_splits.h"

namespace tilesmith {
namespace {

constexpr int64_t kPair = 2;

// x, from divisor * x modulo 2^32. An odd number has an inverse there, and each step doubles its known bits.
Expr divided_exactly(Expr multiple, int64_t divisor) {
  const int twos = std::countr_zero(static_cast<uint64_t>(divisor));
  const auto odd = static_cast<uint32_t>(divisor >> twos);
  uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - odd * inverse;
  if (odd > 1) multiple = multiple * literal(DType::Int32, Scalar{.integer = static_cast<int32_t>(inverse)});
  return compute(Op::ShiftRight, {multiple, literal(DType::Int32, Scalar{.integer = twos})});
}

// Every new stage has the old stage's axes, in their places. A window's position counts tiles, and its tap counts
// points in the tile. Axes that a stage does not use have an extent of 1.
class Rewriter {
 public:
  Rewriter(State& state, StageId id, const std::array<Expr, 2>& factors, std::vector<Window> windows,
           std::vector<int64_t> tile, std::vector<Window> sliding)
      : state_(state),
        id_(id),
        old_(state.stage(id)),
        windows_(std::move(windows)),
        sliding_(std::move(sliding)),
        tile_(std::move(tile)),
        input_(factors[0]),
        weights_(factors[1]),
        is_whole_(is_integer(old_.body.dtype())),
        merges_tiles_(std::none_of(windows_.begin() + 1, windows_.end(),
                                   [&](const Window& window) { return old_.axes[window.position].varies(); })) {
    for (size_t w = 0; w < windows_.size(); ++w) {
      matrices_.push_back(is_whole_ ? whole_toom_cook(tile_[w], taps(w))
                                    : strided_toom_cook(tile_[w], taps(w), windows_[w].stride));
    }
  }

  void run() {
    // A group takes in the later producers first, and the larger operand gains more from that.
    int64_t all_tiles = 1;
    for (size_t w = 0; w < windows_.size(); ++w) all_tiles *= tiles(w).high();
    const bool weights_first = is_whole_ && all_tiles > old_.axes[filter_axis()].extent;
    Value weights = weights_first ? transformed_weights() : Value();
    const Value input = transformed_input();
    if (!weights_first) weights = transformed_weights();
    Stage product{.name = old_.name + "_products", .axes = old_.axes, .reducer = Op::Add};
    for (size_t w = 0; w < windows_.size(); ++w) {
      const Size merged = windows_[w].position == last_position() ? input.tiles : 1;
      product.axes[windows_[w].position].resize(merges_tiles_ ? merged : tiles(w));
      product.axes[windows_[w].tap] = input.axes[windows_[w].tap];
    }
    // The product has one axis for all tiles, so that its register tile need not divide a row of them.
    std::vector<Affine> values = identity();
    for (const Window& window : windows_) {
      if (merges_tiles_ && window.position != last_position()) values[window.position] = 0;
    }
    if (merges_tiles_) product.axes[last_position()].name = "tile";
    product.body = is_whole_ ? product_of_pairs(product, substitute(input.element, values), weights.element)
                             : substitute(input.element, values) * weights.element;
    Value result = add_stage(std::move(product), old_store_order(), true);
    for (size_t w = 0; w < windows_.size(); ++w) {
      result.axes[windows_[w].position] = {old_.axes[windows_[w].position].name};
      result.axes[windows_[w].position].resize(tiles(w));
    }
    if (merges_tiles_) values[last_position()] = tile_number(result.axes);
    result.element = substitute(result.element, values);
    finish(std::move(result));
  }

 private:
  // An element as an expression of the axes, and the extents over which it is defined.
  struct Value {
    Expr element;
    std::vector<Axis> axes;
    Size tiles = 1;
  };

  int64_t taps(size_t w) const { return old_.axes[windows_[w].tap].extent; }
  int64_t points(size_t w) const { return WindowSplit{.taps = taps(w), .stride = windows_[w].stride}.points(tile_[w]); }
  Size tiles(size_t w) const { return ceil_div(old_.axes[windows_[w].position].size(), tile_[w]); }
  int last_position() const { return windows_.back().position; }

  std::vector<Affine> identity() const { return own_axes(old_); }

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

  int filter_axis() const { return old_store_order().back(); }
  int channel_axis() const {
    const std::vector<int> axes = other_axes(weights_.as<Load>()->access);
    return *std::ranges::find_if(axes, [&](int axis) { return old_.axes[axis].reduction; });
  }

  // Each channel is one half of a pair, and the weights have a place for each half of each filter.
  Expr product_of_pairs(Stage& product, const Expr& input, const Expr& weights) const {
    product.axes[channel_axis()].extent /= kPair;
    const Affine half = product.add_reduction("half", kPair);
    const auto with_halves = [&](const Expr& operand, int axis) {
      std::vector<Affine> values = identity();
      values[axis] = values[axis] * kPair + half;
      return cast(DType::Int32, substitute(operand, values));
    };
    return with_halves(input, channel_axis()) * with_halves(weights, filter_axis());
  }

  // The weights in their own type, as those pairs. This alone is computed ahead of time.
  Value in_pairs(Value value, const std::vector<int>& others) {
    Stage stage{.name = old_.name + "_pairs", .axes = value.axes};
    stage.axes[channel_axis()].extent /= kPair;
    value.axes = stage.axes;
    value.axes[filter_axis()].extent *= kPair;
    Shape shape;
    std::vector<int> axes;
    std::ranges::transform(windows_, std::back_inserter(axes), &Window::tap);
    axes.insert(axes.end(), others.begin(), others.end());
    for (const int axis : axes) {
      shape.push_back(value.axes[axis].extent);
      stage.store.indices.emplace_back(Affine::variable(axis));
    }
    stage.store.tensor = state_.dag.add_tensor({.name = stage.name, .dtype = weights_.dtype(), .shape = shape});
    const Expr element = state_.dag.load(stage.store.tensor, stage.store.indices);

    const Affine half = stage.add_axis("half", kPair);
    const auto with_half = [&](int axis) {
      std::vector<Affine> values = identity();
      values[axis] = values[axis] * kPair + half;
      return values;
    };
    stage.store = substitute(stage.store, with_half(filter_axis()));
    stage.body = substitute(value.element, with_half(channel_axis()));
    state_.insert_stage(std::move(stage), id_);
    value.element = cast(DType::Int16, element);
    return value;
  }

  // Stores a stage in a new tensor: the points, then `others`, with the tiles before the channels. The product's
  // tensors have one dimension for all tiles.
  Value add_stage(Stage stage, const std::vector<int>& others, bool of_product) {
    Value value{.axes = stage.axes};
    value.axes.resize(old_.axes.size());
    Dims shape;
    const auto dimension = [&](const Affine& index, const Size& extent) {
      stage.store.indices.emplace_back(index);
      shape.push_back(extent);
    };
    for (const Window& window : windows_) {
      dimension(Affine::variable(window.tap), stage.axes[window.tap].extent);
      value.tiles *= stage.axes[window.position].size();
    }
    const auto whole_axis = [&](int axis) {
      if (stage.axes[axis].extent > 1) dimension(Affine::variable(axis), stage.axes[axis].size());
    };
    const auto channels = std::ranges::find_if(others, [&](int axis) { return is_channel(axis); });
    std::for_each(others.begin(), channels, whole_axis);
    if (of_product && merges_tiles_) {
      dimension(tile_number(stage.axes), value.tiles);
    } else {
      std::ranges::for_each(windows_, whole_axis, &Window::position);
    }
    std::for_each(channels, others.end(), whole_axis);

    // A tile's points lie a plane apart. An odd number of cache lines keeps them in different cache sets.
    // Likewise the rows of integer weights, which are read with no pack.
    const DType dtype = stage.body.dtype();
    Dims room = shape;
    if (dtype == DType::Int16 && others.back() == filter_axis()) room.back() = staggered(room.back(), dtype);
    Dims strides = row_major_steps(room);
    const size_t last = windows_.size() - 1;
    strides[last] = staggered(strides[last], dtype);
    for (size_t w = last; w-- > 0;) strides[w] = strides[w + 1] * shape[w + 1];
    stage.store.tensor = add_temporary(state_, stage.name, dtype, shape, strides);
    value.element = state_.dag.load(stage.store.tensor, stage.store.indices);
    for (Axis& axis : value.axes) axis = axis.reduction ? Axis{axis.name} : axis;
    state_.insert_stage(std::move(stage), id_);
    return value;
  }

  // result[tap = i] = sum(j) matrix[i, j] * value[tap = j], along window w.
  Stage multiplied(const Value& value, size_t w, const std::vector<double>& matrix, const std::string& what,
                   bool backwards = false) {
    const int tap = windows_[w].tap;
    const int64_t columns = value.axes[tap].extent;
    const Shape shape{std::ssize(matrix) / columns, columns};
    const std::string name = fmt::format("{}_{}", what, old_.axes[windows_[w].position].name);
    const DType dtype = value.element.dtype();
    Bytes entries(matrix.size() * byte_size(dtype));
    for (int64_t i = 0; i < std::ssize(matrix); ++i)
      write_scalar(dtype, entries.data(), i, make_scalar(dtype, matrix[i]));
    const TensorId table = state_.dag.add_tensor({.name = name + "_matrix",
                                                  .role = Role::Table,
                                                  .dtype = dtype,
                                                  .shape = shape,
                                                  .table = {dtype, shape, std::move(entries)}});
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
      axes.push_back({old_.axes[axis].name});
      if (std::ranges::count(kept, axis) > 0) axes.back().resize(old_.axes[axis].size());
    }
    return axes;
  }

  Value transformed_input() {
    Load load = *input_.as<Load>();
    std::vector<int> others = other_axes(load.access);
    std::vector<Affine> values = identity();
    // A window that is not transformed keeps one axis for all that it slides over, so nothing is transformed twice.
    std::vector<Affine> slid = identity();
    for (const Window& window : sliding_) std::erase(others, window.tap);
    others = channels_last(std::move(others));
    Value value{.axes = spatial_axes(others)};
    for (const auto& [position, tap, reversed, stride, dilation] : sliding_) {
      const int64_t last = old_.axes[tap].extent - 1;
      value.axes[position].resize((value.axes[position].size() - 1) * stride + last + 1);
      values[tap] = reversed ? last : 0;
      if (stride > 1) std::swap(values[position], values[tap]);
      slid[position] = slid[position] * stride + (reversed ? last - Affine::variable(tap) : Affine::variable(tap));
    }
    std::vector<Guard> overhangs;
    for (size_t w = 0; w < windows_.size(); ++w) {
      const auto [position, tap, reversed, stride, dilation] = windows_[w];
      value.axes[position].resize(tiles(w));
      value.axes[tap].extent = points(w);
      const Affine start = Affine::variable(position) * tile_[w], point = Affine::variable(tap);
      values[position] = stride > 1 ? start : start + point;
      values[tap] = stride > 1 ? point : reversed ? taps(w) - 1 : 0;
      // The last tile may hang over. What lies there reaches no output that is stored.
      if (const Size outputs = old_.axes[position].size(); tiles(w) * tile_[w] != outputs) {
        overhangs.push_back(Guard::below(start * stride + point, (outputs - 1) * stride + taps(w)));
      }
    }
    load.access = substitute(load.access, values);
    load.access.guards.insert(load.access.guards.end(), overhangs.begin(), overhangs.end());
    value.element = cast(is_whole_ ? DType::Int16 : DType::Float32, Expr({input_.dtype(), std::move(load)}));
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
    if (is_whole_) {
      std::ranges::stable_partition(others, [&](int axis) { return axis != filter_axis(); });
      value = in_pairs(std::move(value), others);
    }
    for (size_t w = 0; w < windows_.size(); ++w) {
      value = add_stage(multiplied(value, w, matrices_[w].weights, "weights"), others, false);
      if (is_whole_) state_.in_each_run.push_back(value.element.as<Load>()->access.tensor);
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
      const Size outputs = old_.axes[position].size();
      if (tiles(w) * tile_[w] != outputs) guards.push_back(Guard::below(values[position], outputs));
    }
    stage.name = old_.name;
    stage.store = substitute(old_.store, values);
    stage.store.guards.insert(stage.store.guards.end(), guards.begin(), guards.end());
    stage.epilogue = guard_loads(substitute(old_.epilogue, values), guards);
    if (is_whole_) {
      int64_t divisor = 1;
      for (const Transforms& matrices : matrices_) divisor *= matrices.divisor;
      stage.epilogue = with_total(stage.epilogue, divided_exactly(reduced(DType::Int32), divisor));
    }
    state_.dag.stages[id_.index()] = std::move(stage);
    state_.reset_loops(id_);
  }

  State& state_;
  StageId id_;
  Stage old_;
  std::vector<Window> windows_, sliding_;
  std::vector<int64_t> tile_;
  Expr input_, weights_;
  bool is_whole_;
  bool merges_tiles_;  // not if a row of them varies: a tile's number would not be affine
  std::vector<Transforms> matrices_;
};

}  // namespace

void add_winograd_stages(State& state, StageId stage, const std::array<Expr, 2>& factors, std::vector<Window> windows,
                         std::vector<int64_t> tile, std::vector<Window> sliding) {
  Rewriter(state, stage, factors, std::move(windows), std::move(tile), std::move(sliding)).run();
}

}  // namespace tilesmith
