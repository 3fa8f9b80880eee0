// Operators whose values follow from positions: ranges, diagonals and one-hot codes.
#include <algorithm>
#include <cmath>

#include "ops/data_operands.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using namespace formula;

Array numbers_from(OpContext& op, const std::vector<Array>& bounds, const Size& count) {
  return op.compute("range", {count}, [&](Stage&, const Indices& at) {
    return bounds[0].at({}) + cast(bounds[0].dtype, axis_value(at[0])) * bounds[2].at({});
  });
}

// A run counts the elements. A delta of 0 gives a count that it refuses.
Array range_in_run(OpContext& op, const std::vector<Array>& bounds) {
  const bool is_real = is_float(bounds[0].dtype);
  const auto bound = [&](int i) { return is_real ? bounds[i].at({}) : cast(DType::Int64, bounds[i].at({})); };
  const Expr delta = bound(2), span = bound(1) - bound(0);
  const Expr steps = compute(Op::Ceil, {cast(DType::Float64, span) / cast(DType::Float64, delta)});
  const Expr count = maximum(cast(DType::Int64, steps), size_value(0));
  return numbers_from(op, bounds, size_from(op, select(is_zero(delta), size_value(-1), count), {}));
}

// Where a bound is a formula of the sizes that vary.
Array varying_range(OpContext& op, const std::vector<Array>& bounds) {
  Dims values;
  for (const Array& bound : bounds) {
    const std::optional<Dims> value = op.known_sizes(bound);
    if (!value) return range_in_run(op, bounds);
    values.push_back(value->front());
  }
  if (op.is_from_data(values[2])) return range_in_run(op, bounds);
  const Size &start = values[0], &delta = values[2];
  if (op.decide(equal(delta, 0))) fail("delta is zero");
  const int64_t sign = op.decide(less(0, delta)) ? 1 : -1;
  const Size count = op.greatest(ceil_div((values[1] - start) * sign, delta * sign), 0);
  return op.compute("range", {count}, [&](Stage&, const Indices& at) {
    const Expr steps = delta == 1 ? axis_value(at[0]) : axis_value(at[0]) * size_value(delta);
    return cast(bounds[0].dtype, start == 0 ? steps : steps + size_value(start));
  });
}

void range(OpContext& op) {
  const bool has_data = op.input_is_data(0) || op.input_is_data(1) || op.input_is_data(2);
  const std::vector<Array> bounds = {scalar_input(op, 0), scalar_input(op, 1), scalar_input(op, 2)};
  require_same_type(bounds);
  const DType dtype = number_input(op, 0).dtype;
  if (has_data) return op.set_output(range_in_run(op, bounds));
  const auto varies = [&](const Array& bound) { return !op.definition(bound).size_values.empty(); };
  if (std::ranges::any_of(bounds, varies)) return op.set_output(varying_range(op, bounds));
  // A long double holds every int64.
  const auto value = [&](int position) -> long double {
    const TensorData data = op.input_value(position);
    if (is_float(dtype)) return data.real_at(0);
    return static_cast<long double>(data.integer_at(0));
  };
  if (value(2) == 0) fail("delta is zero");
  const long double span = dtype == DType::Float32 ? static_cast<float>(value(1) - value(0)) : value(1) - value(0);
  // As NumPy has it: in more digits, 0.3 / 0.1 or the like would pass a whole number.
  const long double count = dtype == DType::Float64
                                ? std::ceil(static_cast<double>(span) / static_cast<double>(value(2)))
                                : std::ceil(span / value(2));
  if (!(count < kMaxTensorBytes)) fail("the range is too long");
  op.set_output(numbers_from(op, bounds, static_cast<int64_t>(std::max(count, 0.0L))));
}

// How far above the main diagonal of the last two dimensions a point is.
Expr diagonal(const Indices& at) { return axis_value(at.back() - at[at.size() - 2]); }

void eye_like(OpContext& op) {
  const Array& x = op.input(0);
  require_rank(x, 2, 2, "the input");
  const DType dtype = op.has("dtype") ? op.dtype_of(op.integer("dtype")) : x.dtype;
  const Expr k = literal(DType::Int64, Scalar{.integer = op.integer("k", 0)});
  op.set_output(
      op.compute("eye", x.shape, [&](Stage&, const Indices& at) { return cast(dtype, equal(diagonal(at), k)); }));
}

void trilu(OpContext& op) {
  const Array& x = op.input(0);
  require_rank(x, 2, kMaxRank, "the input");
  const Array offset = op.has_input(1) ? scalar_input(op, 1) : op.scalar(DType::Int64, 0);
  op.set_output(op.compute("trilu", x.shape, [&](Stage&, const Indices& at) {
    const Expr k = cast(DType::Int64, offset.at({}));
    const Expr kept = op.flag("upper", true) ? at_most(k, diagonal(at)) : at_most(diagonal(at), k);
    return select(kept, x.at(at), literal(x.dtype, 0.0));
  }));
}

Size one_hot_depth(OpContext& op) {
  const Dims sizes = op.definition(scalar_input(op, 1)).size_values;
  if (!sizes.empty()) {
    op.require(
        less(0, sizes[0]), [&] { return fmt::format("needs a depth of at least 1, which is {}", sizes[0]); },
        [&] { return fmt::format("the depth cannot be {}", sizes[0]); });
    return sizes[0];
  }
  const double depth = op.input_value(1).real_at(0);
  if (!(depth >= 1 && depth < kMaxTensorBytes)) fail("the depth cannot be {}", depth);
  return static_cast<int64_t>(depth);
}

// An index that is out of range sets nothing, and before opset 11 a negative one is out of range.
void one_hot(OpContext& op) {
  const Array& indices = number_input(op, 0);
  const Array& values = op.input(2);
  require_shape(op, values, {2}, "the values");
  const Size depth = one_hot_depth(op);
  const int axis = resolve_axis(op.integer("axis", -1), indices.rank() + 1);
  Dims shape = indices.shape;
  shape.insert(shape.begin() + axis, depth);
  op.set_output(op.compute("one_hot", shape, [&](Stage&, Indices at) {
    const Expr position = axis_value(at[axis]);
    at.erase(at.begin() + axis);
    const Expr index = from_end(indices.at(at), op.opset() >= 11 ? shape[axis] : 0);
    return select(equal(index, position), values.at({1}), values.at({0}));
  }));
}

constexpr Operator kOperators[] = {
    {"Range", 11, range, "stash_type"},
    {"EyeLike", 9, eye_like, "dtype k"},
    {"Trilu", 14, trilu, "upper"},
    {"OneHot", 9, one_hot, "axis", "`depth` is constant, or follows from sizes"},
};

}  // namespace

std::span<const Operator> generator_operators() { return kOperators; }

}  // namespace tilesmith
