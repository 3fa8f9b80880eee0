// BatchNormalization, as a scale and a shift that passes can fold into weights.
#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"

namespace tilesmith {
namespace {

// Lines a parameter up with the input's channels. Before opset 9 it may instead have a value for each position.
Array parameter(OpContext& op, int position) {
  const Array& x = op.input(0);
  if (!is_float(op.input(position).dtype)) fail("input {} must hold floats", position + 1);
  const Array values = cast_array(op, op.input(position), x.dtype);
  Dims shape = x.shape;
  for (int d = 0; d < x.rank(); ++d) {
    if (d == 0 || (d > 1 && (op.flag("spatial", true) || values.size() == x.shape[1]))) shape[d] = 1;
  }
  if (!op.unify(values.size(), count_of(shape))) {
    fail("a parameter of shape {} does not fit an input of shape {}", dims_text(values.shape), dims_text(x.shape));
  }
  return op.reshape(values, shape);
}

// Replaces the stored statistics by the batch's, and gives the running ones as outputs.
void use_batch_statistics(OpContext& op, Array& mean, Array& variance) {
  const Array& x = op.input(0);
  std::vector<int> axes;
  Size count = 1;
  for (int d = 0; d < x.rank(); ++d) {
    if (d != 1) axes.push_back(d);
    if (d != 1) count *= x.shape[d];
  }
  const auto average = [&](const Expr& sum) { return sum / formula::size_as(x.dtype, count); };
  const Array batch_mean = op.reduce("mean", x, axes, Op::Add, {}, average);
  const Array batch_variance = op.reduce(
      "variance", op.apply(Op::Sub, {x, batch_mean}), axes, Op::Add, [](const Expr& e) { return e * e; }, average);
  const float momentum = op.real("momentum", 0.9F);
  const auto blend = [&](const std::vector<Expr>& e) {
    return e[0] * literal(x.dtype, momentum) + e[1] * literal(x.dtype, 1.0 - momentum);
  };
  const auto like_input = [&](int position, const Array& running) {
    return op.reshape(cast_array(op, running, op.input(position).dtype), op.input(position).shape);
  };
  op.set_output(1, like_input(3, op.map("running_mean", {mean, batch_mean}, blend)));
  op.set_output(2, like_input(4, op.map("running_variance", {variance, batch_variance}, blend)));
  mean = batch_mean;
  variance = batch_variance;
}

void batch_normalization(OpContext& op) {
  const Array& x = op.float_input(0);
  Array mean = parameter(op, 3);
  Array variance = parameter(op, 4);
  if (op.flag("training_mode")) {
    use_batch_statistics(op, mean, variance);
  } else if (op.opset() < 14 && !op.flag("is_test", !op.wants_output(1))) {
    unsupported("training before opset 14");
  }
  const Array scale = op.map("scale", {parameter(op, 1), variance}, [&](const std::vector<Expr>& e) {
    return e[0] / compute(Op::Sqrt, {e[1] + literal(x.dtype, op.real("epsilon", 1e-5F))});
  });
  const Array shift =
      op.map("shift", {parameter(op, 2), mean, scale}, [](const auto& e) { return e[0] - e[1] * e[2]; });
  const Array scaled = op.map("norm", {x, scale}, [](const auto& e) { return e[0] * e[1]; });
  op.set_output(op.map("bias", {scaled, shift}, [](const auto& e) { return e[0] + e[1]; }));
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", 1, batch_normalization, "epsilon is_test momentum spatial training_mode"},
};

}  // namespace

std::span<const Operator> batch_norm_operators() { return kOperators; }

}  // namespace tilesmith
