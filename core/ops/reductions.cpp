// The Reduce operators, and ArgMax and its kin.
#include <algorithm>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using namespace formula;
using Formula = std::function<Expr(const Expr&)>;

// A Reduce node's input and axes.
class Reduction {
 public:
  explicit Reduction(OpContext& op, Title::Kind kind = Title::Kind::Other) : op_(op), x_(op.input(0)), kind_(kind) {
    axes_ = resolve_axes(op.attribute_or_input("axes", 1).value_or(std::vector<int64_t>()), x_.rank());
    if (axes_.empty() && !op.flag("noop_with_empty_axes")) axes_ = axis_range(0, x_.rank());
    std::ranges::sort(axes_);
  }

  Expr count(DType dtype) const {
    Size product = 1;
    for (const int axis : axes_) product *= x_.shape[axis];
    return size_as(dtype, product);
  }

  // With no axes, each element is a reduction of its own.
  Array combine(const std::string& name, const Array& x, Op reducer, const Formula& element = {},
                const Formula& epilogue = {}) const {
    if (!axes_.empty()) {
      return op_.titled(op_.reduce(name, x, axes_, reducer, element, epilogue),
                        {"reduce " + name, dims_text(x.shape), {}, kind_});
    }
    return op_.map(name, {x}, [&](const Elements& e) {
      const Expr value = element ? element(e[0]) : e[0];
      return epilogue ? epilogue(value) : value;
    });
  }

  void set_output(const Array& combined) const {
    Dims shape;
    for (int axis = 0; axis < x_.rank(); ++axis) {
      if (op_.flag("keepdims", true) || !std::ranges::binary_search(axes_, axis)) shape.push_back(combined.shape[axis]);
    }
    op_.set_output(op_.reshape(combined, shape));
  }

 private:
  OpContext& op_;
  Array x_;
  Title::Kind kind_;
  std::vector<int> axes_;
};

void reduce(OpContext& op, const std::string& name, Op reducer, const Formula& element = {},
            const Formula& epilogue = {}) {
  const Array& x = reducer == Op::Min || reducer == Op::Max ? op.input(0) : number_input(op, 0);
  const Reduction reduction(op);
  reduction.set_output(reduction.combine(name, x, reducer, element, epilogue));
}

// A root or a logarithm of a sum. Integers are summed as doubles, and a result that their type cannot hold saturates.
void reduce_through_floats(OpContext& op, const std::string& name, const Formula& element, Op function) {
  const DType dtype = op.input(0).dtype;
  const auto term = [&](const Expr& x) {
    const Expr real = cast(is_float(dtype) ? dtype : DType::Float64, x);
    return element ? element(real) : real;
  };
  reduce(op, name, Op::Add, term, [&](const Expr& sum) {
    const Expr result = compute(function, {sum});
    if (is_float(dtype)) return result;
    const auto limit = [&](double end) { return to_double(dtype, make_scalar(dtype, end)); };
    return cast(dtype, clamped(result, limit(-kInfinity), limit(kInfinity)));
  });
}

// No type is wider, so the elements' quotients and remainders are summed apart.
Array mean_of_long_integers(OpContext& op, const Reduction& reduction, const Array& x) {
  const Expr count = reduction.count(x.dtype);
  const Array shares = reduction.combine("mean", x, Op::Add, [&](const Expr& e) { return e / count; });
  const Array rests =
      reduction.combine("rest", x, Op::Add, [&](const Expr& e) { return compute(Op::Rem, {e, count}); });
  return op.map("mean", {shares, rests}, [&](const Elements& e) {
    const Expr whole = e[0] + e[1] / count;
    const Expr rest = compute(Op::Rem, {e[1], count});
    // A rest of the other sign means that `whole` is rounded away from zero.
    const auto passes = [&](const Expr& up, const Expr& down) {
      return cast(x.dtype, both(less(like(up, 0), up), is_negative(down)));
    };
    return whole - passes(whole, rest) + passes(rest, whole);
  });
}

// The mean of integers is truncated, and no sum on the way to it overflows.
void reduce_mean(OpContext& op) {
  const Array& x = number_input(op, 0);
  const Reduction reduction(op, Title::Kind::Mean);
  if (is_integer(x.dtype) && byte_size(x.dtype) == 8)
    return reduction.set_output(mean_of_long_integers(op, reduction, x));
  const auto widened = [&](const Expr& e) { return is_integer(x.dtype) ? cast(DType::Int64, e) : e; };
  const auto divided = [&](const Expr& sum) { return cast(x.dtype, sum / reduction.count(sum.dtype())); };
  reduction.set_output(reduction.combine("mean", x, Op::Add, widened, divided));
}

// The shift keeps the exponentials in range. It is finite, so that infinities do not meet in a subtraction.
void reduce_log_sum_exp(OpContext& op) {
  const Array& x = number_input(op, 0);
  const DType real = is_float(x.dtype) ? x.dtype : DType::Float64;
  const double limit = real == DType::Float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const Reduction reduction(op);
  const Array shift = reduction.combine(
      "max", x, Op::Max, {}, [&](const Expr& largest) { return clamped(cast(real, largest), -limit, limit); });
  const Array powers =
      op.map("exp", {x, shift}, [&](const Elements& e) { return exponential(cast(real, e[0]) - e[1]); });
  reduction.set_output(op.map("log", {reduction.combine("sum", powers, Op::Add), shift},
                              [&](const Elements& e) { return cast(x.dtype, logarithm(e[0]) + e[1]); }));
}

Array positions_along(OpContext& op, const Array& x, int axis, const std::function<Expr(const Indices&, Expr)>& body,
                      const std::string& name) {
  return op.compute(name, x.shape, [&](Stage&, const Indices& at) { return body(at, axis_value(at[axis])); });
}

// The position of the extreme along `axis`, which stays with a size of 1. Two reductions, so that both vectorise.
// A NaN is beyond either extreme.
Array position_of_extreme(OpContext& op, const Array& x, int axis, Op extreme, bool last) {
  const Size& size = x.shape[axis];
  const DType narrow = size.high() <= std::numeric_limits<int32_t>::max() ? DType::Int32 : DType::Int64;
  const std::string name = fmt::format("arg{}", to_string(extreme));
  const Array best = op.reduce(std::string(to_string(extreme)), x, {axis}, extreme);
  const auto candidate = [&](const Indices& at, const Expr& position) {
    const Expr value = x.at(at);
    const Expr beaten = is_float(x.dtype)    ? both(opposite(equal(value, best.broadcast(at))), equal(value, value))
                        : extreme == Op::Max ? less(value, best.broadcast(at))
                                             : less(best.broadcast(at), value);
    return select(beaten, size_as(narrow, last ? 0 : size - 1), cast(narrow, position));
  };
  const Array found = op.reduce(name, positions_along(op, x, axis, candidate, "position"), {axis},
                                last ? Op::Max : Op::Min, {}, [](const Expr& e) { return cast(DType::Int64, e); });
  return op.titled(found, {name, dims_text(x.shape)});
}

void arg_extreme(OpContext& op, Op extreme) {
  const Array& x = number_input(op, 0);
  const int axis = resolve_axis(op.integer("axis", 0), x.rank());
  if (x.shape[axis] == 0) fail("axis {} is empty", axis);
  const Array found = position_of_extreme(op, x, axis, extreme, op.flag("select_last_index"));
  Dims shape = found.shape;
  if (!op.flag("keepdims", true)) shape.erase(shape.begin() + axis);
  op.set_output(op.reshape(found, shape));
}

// Before opset 13 the dimensions from `axis` on count as one.
void hardmax(OpContext& op) {
  const Array& input = op.float_input(0);
  const int axis = resolve_axis(op.integer("axis", op.opset() >= 13 || input.rank() == 1 ? -1 : 1), input.rank());
  if (input.size() == 0) return op.set_output(input);
  Dims shape = input.shape;
  if (op.opset() < 13) {
    shape[axis] = count_of(Dims(shape.begin() + axis, shape.end()));
    shape.resize(axis + 1);
  }
  const Array x = op.reshape(input, shape);
  const Array first = position_of_extreme(op, x, axis, Op::Max, false);
  const auto is_first = [&](const Indices& at, const Expr& position) {
    return cast(x.dtype, equal(position, first.broadcast(at)));
  };
  op.set_output(op.reshape(positions_along(op, x, axis, is_first, "hardmax"), input.shape));
}

constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";
constexpr std::string_view kAxes = "`axes` is constant";
constexpr std::string_view kArg = "axis keepdims select_last_index";

constexpr Operator kOperators[] = {
    {"ReduceSum", 1, [](OpContext& op) { reduce(op, "sum", Op::Add); }, kReduce, kAxes},
    {"ReduceMean", 1, reduce_mean, kReduce, kAxes},
    {"ReduceProd", 1, [](OpContext& op) { reduce(op, "product", Op::Mul); }, kReduce, kAxes},
    {"ReduceMin", 1, [](OpContext& op) { reduce(op, "min", Op::Min); }, kReduce, kAxes},
    {"ReduceMax", 1, [](OpContext& op) { reduce(op, "max", Op::Max); }, kReduce, kAxes},
    {"ReduceSumSquare", 1, [](OpContext& op) { reduce(op, "sum_square", Op::Add, square); }, kReduce, kAxes},
    {"ReduceL1", 1, [](OpContext& op) { reduce(op, "l1", Op::Add, magnitude); }, kReduce, kAxes},
    {"ReduceL2", 1, [](OpContext& op) { reduce_through_floats(op, "l2", square, Op::Sqrt); }, kReduce, kAxes},
    {"ReduceLogSum", 1, [](OpContext& op) { reduce_through_floats(op, "log_sum", {}, Op::Log); }, kReduce, kAxes},
    {"ReduceLogSumExp", 1, reduce_log_sum_exp, kReduce, kAxes},
    {"ArgMin", 1, [](OpContext& op) { arg_extreme(op, Op::Min); }, kArg},
    {"ArgMax", 1, [](OpContext& op) { arg_extreme(op, Op::Max); }, kArg},
    {"Hardmax", 1, hardmax, "axis"},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace tilesmith
