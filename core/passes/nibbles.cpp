#include "passes/nibbles.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "passes/cut_axis.h"

namespace tilesmith {
namespace {

constexpr int64_t kShortestOddAxis = 15;  // padding a shorter one wastes too much

// Element i of `dimension` shares a byte with element i + 1, or else with the one half of the dimension further on.
TensorData paired(const TensorData& values, int dimension, bool neighbours) {
  Shape shape = values.shape();
  const int64_t length = std::exchange(shape[dimension], ceil_div(shape[dimension], 2));
  const int64_t half = shape[dimension];
  const int64_t inner = row_major_strides(shape)[dimension];
  const ByteView source = values.bytes();
  Bytes bytes(element_count(shape));
  for (int64_t row = 0; row < values.size() / inner; ++row) {
    const int64_t i = row % length;
    const int64_t start = (row / length * half + (neighbours ? i / 2 : i % half)) * inner;
    const int shift = (neighbours ? i % 2 : i / half) == 0 ? 0 : 4;
    for (int64_t j = 0; j < inner; ++j) bytes[start + j] |= (source[row * inner + j] & std::byte{15}) << shift;
  }
  return {computed_in(values.dtype()), std::move(shape), std::move(bytes)};
}

// Best is an axis of the sum along which no scale changes. A lookup has no sum, and takes the innermost.
std::optional<int> dimension_to_pair(const Stage& stage, const Access& access, const Shape& shape) {
  const auto uses = [](const Access& place, int axis) {
    return std::ranges::count_if(place.indices, [&](const Index& one) { return one.affine.coefficient(axis) != 0; });
  };
  std::optional<int> best;
  std::tuple<bool, int64_t, int64_t> best_merit;
  for (int d = 0; d < std::ssize(shape); ++d) {
    const Index& index = access.indices[d];
    if (index.loaded || index.affine.is_constant()) continue;
    const int axis = index.affine.terms().front().variable;
    const Axis& along = stage.axes[axis];
    if (index.affine != Affine::variable(axis) || along.size() != shape[d] || uses(access, axis) > 1) continue;
    if (along.extent % 2 != 0 && along.extent < kShortestOddAxis) continue;
    const auto users = std::ranges::count_if(stage.loads(), [&](const Load* load) { return uses(load->access, axis); });
    const std::tuple<bool, int64_t, int64_t> merit(along.reduction, -users, along.reduction ? along.extent : d);
    if (best && merit <= best_merit) continue;
    best = d;
    best_merit = merit;
  }
  return best;
}

// The low half of a byte if `half` is 0, and the high one if it is 1, as an Int32.
Expr half_of(const Expr& byte, const Affine& half) {
  const auto number = [](const Affine& value) { return cast(DType::Int32, axis_value(value)); };
  const Expr word = cast(DType::Int32, byte);
  if (is_unsigned_integer(byte.dtype())) {
    return compute(Op::And, {compute(Op::ShiftRight, {word, number(half * 4)}), literal(DType::Int32, 15)});
  }
  return compute(Op::ShiftRight, {compute(Op::ShiftLeft, {word, number(28 - half * 4)}), literal(DType::Int32, 28)});
}

}  // namespace

Stage NibblePacker::packed(FlowBuilder& builder, Stage stage, TensorId weights) {
  const auto is_weights = [&](const Load* load) { return load != nullptr && load->access.tensor == weights; };
  const std::vector<const Load*> loads = stage.loads();
  if (std::ranges::count_if(loads, is_weights) != 1) return stage;
  const Access access = (*std::ranges::find_if(loads, is_weights))->access;
  const Array values = builder.array(weights);
  Shape shape = fixed_shape(values.shape);
  const std::optional<int> dimension = dimension_to_pair(stage, access, shape);
  if (!dimension) return stage;

  // A sum takes both halves in turn. Elsewhere each half feeds a vector, whose lanes must be adjacent.
  const int axis = access.indices[*dimension].affine.terms().front().variable;
  const bool neighbours = stage.axes[axis].reduction;
  shape[*dimension] = ceil_div(shape[*dimension], 2);
  const Affine outer = Affine::variable(axis);
  const Affine inner = Affine::variable(static_cast<int>(stage.axes.size()));
  std::optional<Stage> cut = with_cut_axis(stage, axis, neighbours ? 2 : shape[*dimension], weights);
  if (!cut) return stage;

  Array& bytes = made_[{weights, *dimension, neighbours}];
  if (!bytes.id.valid()) {
    const auto pack = [value = builder.definition(values).as<flow::Fixed>()->value, d = *dimension, neighbours] {
      return paired(value(), d, neighbours);
    };
    bytes = builder.deferred_constant(computed_in(values.dtype), shape, pack);
  }
  cut->body = transform(cut->body, [&](const Expr& part) {
    const auto* apply = part.as<Apply>();
    const Expr& read = apply != nullptr && apply->op == Op::Cast ? apply->operands[0] : part;
    const Load* load = apply != nullptr || cut->body.node() == part.node() ? read.as<Load>() : nullptr;
    if (!is_weights(load)) return part;
    std::vector<Index> at = load->access.indices;
    at[*dimension] = neighbours ? outer : inner;
    return cast(part.dtype(), half_of(bytes.gather(std::move(at)), neighbours ? inner : outer));
  });
  return *std::move(cut);
}

}  // namespace tilesmith
