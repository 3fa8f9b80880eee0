// Operators whose output's size is decided by values. Where those are known at import, so is the result.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "graph/folding.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/routines.h"

namespace tilesmith {
namespace {

using Positions = std::vector<int64_t>;

constexpr int64_t kMostElements = 1 << 24;
constexpr int64_t kMostOverlaps = 1 << 28;

bool is_known(const OpContext& op, int position) {
  if (!op.has_input(position)) return true;
  const Array& input = op.input(position);
  return is_fixed(input.shape) && !op.input_is_data(position) && op.definition(input).size_values.empty();
}

// As OpContext::input_value, for data, which is larger than a setting.
TensorData known_data(const OpContext& op, int position) {
  const Array& array = op.input(position);
  if (array.size().low() > kMostElements) unsupported("an input of more than {} elements", kMostElements);
  if (!is_at_hand(op.definition(array))) throw ValueNeeded{array.id};
  return op.known(array).value().reshaped(fixed_shape(array.shape));
}

Array integer_constant(OpContext& op, Shape shape, const Positions& values) {
  return op.constant(TensorData::of(DType::Int64, std::move(shape), values));
}

Positions nonzero_positions(const TensorData& data) {
  Positions positions;
  for (int64_t i = 0; i < data.size(); ++i) {
    if (data.real_at(i) != 0) positions.push_back(i);
  }
  return positions;
}

// The input, flattened unless the node has an axis.
std::pair<Array, int> sliced_input(OpContext& op) {
  const Array& x = op.input(0);
  if (op.has("axis")) return {x, resolve_axis(op.integer("axis"), x.rank())};
  return {op.reshape(x, {x.size()}), 0};
}

Array slices_at(OpContext& op, const Array& x, int axis, const Array& positions) {
  if (positions.size() == 0) return op.slice(x, axis, 0, 0);
  return op.call("Gather", {x, positions}, {{"axis", int64_t{axis}}});
}

Array slices_at(OpContext& op, const Array& x, int axis, const Positions& positions) {
  return slices_at(op, x, axis, integer_constant(op, {std::ssize(positions)}, positions));
}

// rank x count, from row-major positions.
Array coordinates_of(OpContext& op, const Array& positions, const Dims& shape) {
  const Dims result = {std::ssize(shape), positions.size()};
  if (shape.size() == 1) return op.reshape(positions, result);
  const Dims strides = row_major_steps(shape);
  return op.compute("coordinates", result, [&](Stage&, const Indices& at) {
    Expr coordinate = size_value(0);
    for (int64_t d = 0; d < std::ssize(shape); ++d) {
      if (shape[d] == 1) continue;
      const Expr own = compute(Op::Rem, {positions.at({at[1]}) / size_value(strides[d]), size_value(shape[d])});
      coordinate = select(compute(Op::Equal, {axis_value(at[0]), size_value(d)}), own, coordinate);
    }
    return coordinate;
  });
}

void non_zero(OpContext& op) {
  const Array& input = op.input(0);
  if (input.size() == 0) return op.set_output(integer_constant(op, {input.rank(), 0}, {}));
  if (!is_known(op, 0)) return op.set_output(coordinates_of(op, nonzero_positions_in_run(op, input), input.shape));
  const TensorData x = known_data(op, 0);
  const Positions positions = nonzero_positions(x);
  const Strides strides = row_major_strides(x.shape());
  Positions coordinates;
  for (size_t d = 0; d < strides.size(); ++d) {
    for (const int64_t position : positions) coordinates.push_back(position / strides[d] % x.shape()[d]);
  }
  op.set_output(integer_constant(op, {std::ssize(strides), std::ssize(positions)}, coordinates));
}

void compress(OpContext& op) {
  const auto [x, axis] = sliced_input(op);
  require_rank(op.input(1), 1, 1, "the condition");
  if (!is_known(op, 1) || op.is_from_data(x.shape[axis])) {
    const Array flags = op.slice(op.input(1), 0, 0, op.least(op.input(1).size(), x.shape[axis]));
    return op.set_output(slices_at(op, x, axis, nonzero_positions_in_run(op, flags)));
  }
  Positions kept = nonzero_positions(known_data(op, 1));
  std::erase_if(kept, [&, length = x.shape[axis]](int64_t position) { return op.decide(at_most(length, position)); });
  op.set_output(slices_at(op, x, axis, kept));
}

// A number that sorts as the element does. Both zeros are one value, and so are all NaNs, which come last.
uint64_t sort_key(const TensorData& data, int64_t position) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if (is_signed_integer(data.dtype())) return static_cast<uint64_t>(data.integer_at(position)) ^ kSign;
  if (!is_float(data.dtype())) return read_scalar(data.dtype(), data.bytes().data(), position).integer;
  const double value = data.real_at(position);
  if (std::isnan(value)) return std::numeric_limits<uint64_t>::max();
  const auto bits = std::bit_cast<uint64_t>(std::abs(value));
  return value < 0 ? kSign - bits : kSign + bits;
}

// For each slice along `axis`, the first that equals it. `ascending` gets those firsts in the order of their values.
Positions first_equal_slices(const TensorData& data, int axis, Positions& ascending) {
  const int64_t count = data.shape()[axis];
  const int64_t width = count == 0 ? 0 : data.size() / count;
  const int64_t inner = element_count(Shape(data.shape().begin() + axis + 1, data.shape().end()));
  std::vector<uint64_t> keys(data.size());
  for (int64_t i = 0; i < data.size(); ++i) {
    keys[i / inner % count * width + i / inner / count * inner + i % inner] = sort_key(data, i);
  }
  const auto slice = [&](int64_t position) { return std::span(keys).subspan(position * width, width); };
  Positions order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare, slice);
  Positions firsts(count);
  for (const int64_t position : order) {
    if (ascending.empty() || !std::ranges::equal(slice(ascending.back()), slice(position)))
      ascending.push_back(position);
    firsts[position] = ascending.back();
  }
  return firsts;
}

void unique(OpContext& op) {
  const auto [x, axis] = sliced_input(op);
  if (!is_known(op, 0)) {
    const auto [firsts, inverse, counts] = distinct_slices_in_run(op, x, axis, op.flag("sorted", true));
    op.set_output(slices_at(op, x, axis, firsts));
    op.set_output(1, firsts);
    op.set_output(2, inverse);
    op.set_output(3, counts);
    return;
  }
  if (x.shape[axis].low() > kMostElements) unsupported("an axis of more than {} elements", kMostElements);
  Positions kept;
  const TensorData data = known_data(op, 0);
  const Positions firsts = first_equal_slices(data.reshaped(fixed_shape(x.shape)), axis, kept);
  if (!op.flag("sorted", true)) std::ranges::sort(kept);
  Positions inverse(firsts.size());
  Positions counts(kept.size());
  for (int64_t place = 0; place < std::ssize(kept); ++place) inverse[kept[place]] = place;
  for (size_t i = 0; i < firsts.size(); ++i) {
    inverse[i] = inverse[firsts[i]];
    ++counts[inverse[i]];
  }
  op.set_output(slices_at(op, x, axis, kept));
  op.set_output(1, integer_constant(op, {std::ssize(kept)}, kept));
  op.set_output(2, integer_constant(op, {std::ssize(inverse)}, inverse));
  op.set_output(3, integer_constant(op, {std::ssize(counts)}, counts));
}

struct Box {
  float low[2];
  float high[2];
  float area;
};

// From a centre and two lengths, or from any two opposite corners.
std::vector<Box> boxes_of(std::span<const float> numbers, bool centred) {
  std::vector<Box> boxes(numbers.size() / 4);
  for (size_t b = 0; b < boxes.size(); ++b) {
    const std::span given = numbers.subspan(4 * b, 4);
    Box& box = boxes[b];
    for (int d = 0; d < 2; ++d) {
      box.low[d] = centred ? given[d] - given[d + 2] / 2 : std::min(given[d], given[d + 2]);
      box.high[d] = centred ? given[d] + given[d + 2] / 2 : std::max(given[d], given[d + 2]);
    }
    box.area = centred ? given[2] * given[3] : (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
  }
  return boxes;
}

float intersection_over_union(const Box& a, const Box& b) {
  float shared = 1;
  for (int d = 0; d < 2; ++d) shared *= std::max(std::min(a.high[d], b.high[d]) - std::max(a.low[d], b.low[d]), 0.0F);
  return shared > 0 ? shared / (a.area + b.area - shared) : 0;
}

// The best first, and of equals the earlier. A NaN is no score.
Positions ranked(std::span<const float> scores, std::optional<float> threshold) {
  Positions order;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (threshold ? scores[i] > *threshold : !std::isnan(scores[i])) order.push_back(i);
  }
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
  return order;
}

std::optional<float> optional_real(OpContext& op, int position) {
  if (!op.has_input(position)) return std::nullopt;
  scalar_input(op, position);
  return op.input_reals(position).front();
}

void non_max_suppression(OpContext& op) {
  for (const int position : {0, 1}) {
    const Array& input = op.input(position);
    if (input.dtype != DType::Float32) unsupported("an input of type {}", to_string(input.dtype));
  }
  require_rank(op.input(1), 3, 3, "the scores");
  require_shape(op, op.input(0), {op.input(1).shape[0], op.input(1).shape[2], 4}, "the boxes");
  if (!std::ranges::all_of(axis_range(0, 5), [&](int position) { return is_known(op, position); })) {
    return op.set_output(kept_boxes_in_run(op));
  }
  const std::vector<Box> boxes = boxes_of(known_data(op, 0).values<float>(), op.flag("center_point_box"));
  const TensorData scores = known_data(op, 1);
  const Shape& shape = scores.shape();
  const int64_t count = shape[2];
  const int64_t most = op.has_input(2) ? known_integer(op, 2) : 0;
  const float most_overlap = optional_real(op, 3).value_or(0);
  const std::optional<float> least_score = optional_real(op, 4);
  if (!(most_overlap >= 0 && most_overlap <= 1)) fail("iou_threshold is {}, not from 0 to 1", most_overlap);

  Positions selected;
  int64_t overlaps = 0;
  for (int64_t row = 0; row * count < scores.size(); ++row) {
    const int64_t batch = row / shape[1];
    std::vector<Box> kept;
    for (const int64_t candidate : ranked(scores.values<float>().subspan(row * count, count), least_score)) {
      if (std::ssize(kept) >= most) break;
      overlaps += std::ssize(kept);
      if (overlaps > kMostOverlaps) unsupported("more than {} pairs of boxes", kMostOverlaps);
      const Box& box = boxes[batch * count + candidate];
      if (std::ranges::any_of(kept, [&](const Box& b) { return intersection_over_union(box, b) > most_overlap; }))
        continue;
      kept.push_back(box);
      selected.insert(selected.end(), {batch, row % shape[1], candidate});
    }
  }
  op.set_output(integer_constant(op, {std::ssize(selected) / 3, 3}, selected));
}

constexpr Operator kOperators[] = {
    {"Compress", 9, compress, "axis"},
    {"NonMaxSuppression", 10, non_max_suppression, "center_point_box", "runs on one thread"},
    {"NonZero", 9, non_zero, "", "runs on one thread"},
    {"Unique", 11, unique, "axis sorted", "runs on one thread; all NaNs are one value, which sorts last"},
};

}  // namespace

std::span<const Operator> data_sized_operators() { return kOperators; }

}  // namespace tilesmith
