// Normalisations by statistics of the input itself.
#include <algorithm>

#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using namespace formula;

Expr count_over(const Array& x, const std::vector<int>& axes) {
  Size count = 1;
  for (const int axis : axes) count *= x.shape[axis];
  return size_as(x.dtype, count);
}

struct Moments {
  Array mean;
  Array inverse_deviation;
};

// Two passes: the mean of squares less the squared mean loses every digit when the mean is large.
Moments moments(OpContext& op, std::string_view title, const Array& x, const std::vector<int>& axes,
                const std::function<Expr(const Expr& variance)>& deviation) {
  const Expr count = count_over(x, axes);
  const auto mean_of = [&](const Array& values) {
    return op.reduce("mean", values, axes, Op::Add, {}, [&](const Expr& sum) { return sum / count; });
  };
  Array mean = mean_of(x);
  // The pass pivot_means makes the mean of a flat row exact. A constant is folded before that, so it is refined here.
  if (op.is_constant(x)) {
    mean = op.map("mean", {mean, mean_of(op.apply(Op::Sub, {x, mean}))}, [](const Elements& e) {
      return select(less(magnitude(e[1]), like(e[1], kInfinity)), e[0] + e[1], e[0]);
    });
  }
  const Array squares = op.map("square", {x, mean}, [](const Elements& e) { return square(e[0] - e[1]); });
  const Array inverse =
      op.reduce("variance", squares, axes, Op::Add, {}, [&](const Expr& sum) { return 1 / deviation(sum / count); });
  return {mean, op.titled(inverse, {std::string(title), dims_text(x.shape)})};
}

Moments moments(OpContext& op, std::string_view title, const Array& x, const std::vector<int>& axes) {
  return moments(op, title, x, axes,
                 [&](const Expr& variance) { return square_root(variance + op.real("epsilon", 1e-5F)); });
}

// `affine` is nothing, a scale, or a scale and a bias.
Array standardized(OpContext& op, const Array& x, const Moments& of_x, const std::vector<Array>& affine) {
  std::vector<Array> operands = {x, of_x.mean, of_x.inverse_deviation};
  for (const Array& term : affine) {
    require_broadcast(op, term, x.shape, "the scale or bias");
    operands.push_back(term);
  }
  return op.map("normalize", operands, [](const Elements& e) {
    Expr y = (e[0] - e[1]) * e[2];
    if (e.size() > 3) y = y * e[3];
    return e.size() > 4 ? y + e[4] : y;
  });
}

// Statistics are kept in the type that the input is computed in, which loses nothing.
void check_stash_type(OpContext& op) {
  const int64_t type = op.integer("stash_type", 1);
  if (!is_float(op.dtype_of(type))) unsupported("stash_type = {}", type);
}

std::vector<int> trailing_axes(const OpContext& op, const Array& x) {
  return axis_range(resolve_axis(op.integer("axis", -1), x.rank()), x.rank());
}

void layer_normalization(OpContext& op) {
  check_stash_type(op);
  const Array& x = op.float_input(0);
  const Moments of_x = moments(op, "layer norm", x, trailing_axes(op, x));
  std::vector<Array> affine = {op.float_input(1)};
  if (op.has_input(2)) affine.push_back(op.float_input(2));
  op.set_output(standardized(op, x, of_x, affine));
  const DType stash = op.dtype_of(op.integer("stash_type", 1));
  op.set_output(1, cast_array(op, of_x.mean, stash));
  op.set_output(2, cast_array(op, of_x.inverse_deviation, stash));
}

void rms_normalization(OpContext& op) {
  check_stash_type(op);
  const Array& x = op.float_input(0);
  const std::vector<int> axes = trailing_axes(op, x);
  require_broadcast(op, op.float_input(1), x.shape, "the scale");
  const Array inverse = op.reduce("mean_square", x, axes, Op::Add, square, [&](const Expr& sum) {
    return 1 / square_root(sum / count_over(x, axes) + op.real("epsilon", 1e-5F));
  });
  op.titled(inverse, {"rms norm", dims_text(x.shape)});
  op.set_output(op.map("normalize", {x, inverse, op.input(1)}, [](const Elements& e) { return e[0] * e[1] * e[2]; }));
}

// The scale and the bias, each a list that fills the `leading` dimensions after the batch.
std::vector<Array> channel_affine(OpContext& op, const Array& x, const Dims& leading) {
  Dims shape = leading;
  shape.resize(x.rank() - 1, 1);
  require_shape(op, op.float_input(1), {count_of(leading)}, "the scale");
  require_shape(op, op.float_input(2), {count_of(leading)}, "the bias");
  return {op.reshape(op.input(1), shape), op.reshape(op.input(2), shape)};
}

void instance_normalization(OpContext& op) {
  const Array& x = op.float_input(0);
  require_rank(x, 3, kMaxRank, "the input");
  op.set_output(standardized(op, x, moments(op, "instance norm", x, axis_range(2, x.rank())),
                             channel_affine(op, x, {x.shape[1]})));
}

// Before opset 21 the scale and the bias have a value for each group, and from then on for each channel.
void group_normalization(OpContext& op) {
  check_stash_type(op);
  const Array& input = op.float_input(0);
  require_rank(input, 2, kMaxRank, "the input");
  const int64_t groups = op.integer("num_groups");
  if (groups < 1 || input.shape[1].fixed() % groups != 0) {
    fail("{} channels do not make {} groups", input.shape[1], groups);
  }
  Dims shape = input.shape;
  shape[1] = floor_div(shape[1], groups);
  shape.insert(shape.begin() + 1, groups);
  const Array x = op.reshape(input, shape);
  const std::vector<Array> affine = channel_affine(op, x, {groups, op.opset() < 21 ? 1 : shape[2]});
  op.set_output(
      op.reshape(standardized(op, x, moments(op, "group norm", x, axis_range(2, x.rank())), affine), input.shape));
}

void mean_variance_normalization(OpContext& op) {
  const Array& x = op.float_input(0);
  // Before opset 9 there is no `axes`, only across_channels.
  const Shape usual = op.flag("across_channels") ? Shape{0, 1, 2, 3} : Shape{0, 2, 3};
  std::vector<int> axes = resolve_axes(op.integers("axes", usual), x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  const auto deviation = [&](const Expr& variance) {
    return op.flag("normalize_variance", true) ? square_root(variance) + op.real("epsilon", 1e-9F) : like(variance, 1);
  };
  op.set_output(standardized(op, x, moments(op, "mean variance norm", x, axes, deviation), {}));
}

// Where the norm is zero, so is the result.
void lp_normalization(OpContext& op) {
  const Array& x = op.float_input(0);
  const int64_t p = op.integer("p", 2);
  if (p != 1 && p != 2) unsupported("p = {}", p);
  const Array norm = op.reduce(
      "norm", x, {resolve_axis(op.integer("axis", -1), x.rank())}, Op::Add, p == 1 ? magnitude : square,
      [&](const Expr& sum) { return select(is_zero(sum), like(sum, kInfinity), p == 1 ? sum : square_root(sum)); });
  op.titled(norm, {fmt::format("l{} norm", p), dims_text(x.shape)});
  op.set_output(op.map("normalize", {x, norm}, [](const Elements& e) { return e[0] / e[1]; }));
}

void local_response_normalization(OpContext& op) {
  const Array& x = op.float_input(0);
  require_rank(x, 2, kMaxRank, "the input");
  const int64_t size = op.integer("size");
  if (size < 1) fail("the size {} is not positive", size);
  if (x.size() == 0) return op.set_output(x);
  // No window reaches further than the other end of the channels.
  const int64_t before = std::min((size - 1) / 2, x.shape[1].high() - 1);
  const int64_t window = before + 1 + std::min(size / 2, x.shape[1].high() - 1);
  Dims padded_shape = x.shape;
  padded_shape[1] += window - 1;
  const Array squares = op.compute("square", padded_shape, [&](Stage& stage, Indices at) {
    at[1] += -before;
    return square(x.padded(stage, at, 0));
  });
  const Array sums = op.compute("window", x.shape, [&](Stage& stage, Indices at) {
    at[1] += stage.add_reduction("k", window);
    stage.reducer = Op::Add;
    return squares.at(at);
  });
  op.titled(sums, {"lrn", fmt::format("{} {}", size, dims_text(x.shape))});
  op.set_output(op.map("lrn", {x, sums}, [&](const Elements& e) {
    const Expr base = e[1] * (op.real("alpha", 1e-4F) / static_cast<double>(size)) + op.real("bias", 1);
    return e[0] * exponential(logarithm(base) * -op.real("beta", 0.75F));
  }));
}

constexpr Operator kOperators[] = {
    {"LayerNormalization", 1, layer_normalization, "axis epsilon stash_type"},
    {"RMSNormalization", 23, rms_normalization, "axis epsilon stash_type"},
    {"InstanceNormalization", 1, instance_normalization, "epsilon"},
    {"GroupNormalization", 18, group_normalization, "epsilon num_groups stash_type"},
    {"MeanVarianceNormalization", 1, mean_variance_normalization, "axes across_channels epsilon normalize_variance"},
    {"LpNormalization", 1, lp_normalization, "axis p"},
    {"LRN", 1, local_response_normalization, "alpha beta bias size"},
};

}  // namespace

std::span<const Operator> normalization_operators() { return kOperators; }

}  // namespace tilesmith
