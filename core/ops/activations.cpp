#include "ops/activations.h"

#include <algorithm>
#include <cctype>
#include <numbers>

#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using namespace formula;

Expr rectified(const Expr& x) { return maximum(x, like(x, 0)); }
Expr sigmoid(const Expr& x) { return 1 / (exponential(-x) + 1); }
Expr hyperbolic_tangent(const Expr& x) { return compute(Op::Tanh, {x}); }
Expr hard_sigmoid(const Expr& x, double alpha, double beta) { return clamped(x * alpha + beta, 0, 1); }
Expr elu(const Expr& x, double alpha) { return select(is_negative(x), compute(Op::Expm1, {x}) * alpha, x); }
// In this form the exponential cannot overflow.
Expr softplus(const Expr& x) { return rectified(x) + compute(Op::Log1p, {exponential(-magnitude(x))}); }

// tanh(log(1 + e)) is n / (n + 2) with n = e * (e + 2). From 20 on that is 1 in float32.
Expr mish(const Expr& x, double, double) {
  const Expr e = exponential(minimum(x, like(x, 20)));
  const Expr n = e * (e + 2);
  return x * (n / (n + 2));
}

Expr shrink(const Expr& x, double bias, double threshold) {
  return select(less(x, like(x, -threshold)), x + bias, select(less(like(x, threshold), x), x - bias, like(x, 0)));
}

constexpr Activation kRelu = {"relu", [](const Expr& x, double, double) { return rectified(x); }};
constexpr Activation kSigmoid = {"sigmoid", [](const Expr& x, double, double) { return sigmoid(x); }};
constexpr Activation kTanh = {"tanh", [](const Expr& x, double, double) { return hyperbolic_tangent(x); }};
constexpr Activation kSoftplus = {"softplus", [](const Expr& x, double, double) { return softplus(x); }};
constexpr Activation kSoftsign = {"softsign", [](const Expr& x, double, double) { return x / (magnitude(x) + 1); }};
constexpr Activation kMish = {"mish", mish};
constexpr Activation kShrink = {"shrink", shrink, {"bias", 0}, {"lambd", 0.5F}};
constexpr Activation kHardSigmoid = {"hard_sigmoid", hard_sigmoid, {"alpha", 0.2F}, {"beta", 0.5F}};
constexpr Activation kHardSwish = {"hard_swish",
                                   [](const Expr& x, double, double) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }};
constexpr Activation kSwish = {
    "swish", [](const Expr& x, double alpha, double) { return x * sigmoid(x * alpha); }, {"alpha", 1}};
constexpr Activation kLeakyRelu = {
    "leaky_relu",
    [](const Expr& x, double alpha, double) { return select(is_negative(x), x * alpha, x); },
    {"alpha", 0.01F}};
constexpr Activation kThresholdedRelu = {
    "thresholded_relu",
    [](const Expr& x, double alpha, double) { return select(less(like(x, alpha), x), x, like(x, 0)); },
    {"alpha", 1}};
constexpr Activation kElu = {"elu", [](const Expr& x, double alpha, double) { return elu(x, alpha); }, {"alpha", 1}};
constexpr Activation kCelu = {"celu",
                              [](const Expr& x, double alpha, double) {
                                return select(is_negative(x), compute(Op::Expm1, {x / alpha}) * alpha, x);
                              },
                              {"alpha", 1}};
constexpr Activation kSelu = {"selu",
                              [](const Expr& x, double alpha, double gamma) { return elu(x, alpha) * gamma; },
                              {"alpha", 1.67326319F},
                              {"gamma", 1.05070102F}};
constexpr Activation kAffine = {
    "affine", [](const Expr& x, double alpha, double beta) { return x * alpha + beta; }, {"alpha", 1}, {"beta", 0}};
constexpr Activation kScaledTanh = {
    "scaled_tanh",
    [](const Expr& x, double alpha, double beta) { return hyperbolic_tangent(x * beta) * alpha; },
    {"alpha", 1},
    {"beta", 1}};

// Integers are computed as floats, which only Shrink needs.
void activate(OpContext& op, const Activation& activation, const Array& x) {
  const auto value = [&](const Activation::Parameter& parameter) {
    return parameter.attribute.empty() ? 0 : op.real(parameter.attribute, parameter.fallback);
  };
  op.set_output(op.map(std::string(activation.name), {x}, [&](const Elements& e) {
    return cast(x.dtype, activation.formula(cast(float_type_for(x.dtype), e[0]), value(activation.first),
                                            value(activation.second)));
  }));
}

template <const Activation& kActivation>
void on_floats(OpContext& op) {
  activate(op, kActivation, op.float_input(0));
}

void relu(OpContext& op) {
  op.set_output(op.map("relu", {number_input(op, 0)}, [](const Elements& e) { return rectified(e[0]); }));
}

// The normal distribution function in float32, from the logarithm of its tail: (1 + erf) / 2 keeps few digits below
// -3. The polynomial is a minimax fit that is good to 3e-8, and to 3e-4 of the value down to -5. It falls without end.
Expr normal_distribution(const Expr& x) {
  const Expr distance = magnitude(x);
  Expr log_tail = like(x, -1.09244059e-06);
  for (const double coefficient : {1.74583088e-05, -8.61046693e-05, -0.000187794592, 0.00500136189, -0.036448491,
                                   -0.318283003, -0.797886651, -std::numbers::ln2}) {
    log_tail = log_tail * distance + coefficient;
  }
  const Expr tail = exponential(log_tail);
  return select(is_negative(x), tail, 1 - tail);
}

void gelu(OpContext& op) {
  const bool exact = op.choice("approximate", {"none", "tanh"}) == "none";
  if (exact && op.input(0).dtype == DType::Float32) {
    return op.set_output(
        op.map("gelu", {op.input(0)}, [](const Elements& e) { return e[0] * normal_distribution(e[0]); }));
  }
  op.set_output(op.map("gelu", {op.float_input(0)}, [&](const Elements& e) {
    constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Expr& x = e[0];
    if (exact) return x * (compute(Op::Erf, {x * (1 / std::numbers::sqrt2)}) * 0.5 + 0.5);
    // (1 + tanh u) / 2 is the sigmoid of 2u, which keeps its digits far below zero.
    return x / (exponential(x * (square(x) * (-2 * 0.044715 * kSlope) - 2 * kSlope)) + 1);
  }));
}

void prelu(OpContext& op) {
  const Array& x = number_input(op, 0);
  Array slope = op.input(1);
  require_same_type({x, slope});
  // Before opset 7 a list of slopes has one for each channel.
  if (op.opset() < 7 && slope.rank() == 1 && x.rank() > 2) {
    Dims shape(x.rank() - 1, 1);
    shape[0] = slope.size();
    slope = op.reshape(slope, shape);
  }
  op.set_output(
      op.map("prelu", {x, slope}, [](const Elements& e) { return select(is_negative(e[0]), e[0] * e[1], e[0]); }));
}

// The bounds are attributes before opset 11. Where they cross, the upper one wins. One that is left out is the type's
// finite limit, so no infinity passes.
void clip(OpContext& op) {
  std::vector<Array> operands = {number_input(op, 0)};
  const DType dtype = operands[0].dtype;
  std::vector<Op> limits;
  const auto add_bound = [&](std::string_view attribute, int position, Op limit, double fallback) {
    if (!op.has(attribute) && !op.has_input(position) && !is_float(dtype)) return;
    operands.push_back(op.has_input(position) ? scalar_input(op, position)
                                              : op.scalar(dtype, op.has(attribute) ? op.real(attribute) : fallback));
    limits.push_back(limit);
  };
  const double largest = largest_finite(op.opset() < 11 ? DType::Float32 : float_type_for(dtype));
  add_bound("min", 1, Op::Max, -largest);
  add_bound("max", 2, Op::Min, largest);
  require_same_type(operands);
  op.set_output(op.map("clip", operands, [&](const Elements& e) {
    Expr value = e[0];
    for (size_t i = 0; i < limits.size(); ++i) value = compute(limits[i], {value, e[i + 1]});
    return value;
  }));
}

constexpr Operator kOperators[] = {
    {"Relu", 1, relu},
    {"LeakyRelu", 1, on_floats<kLeakyRelu>, "alpha"},
    {"PRelu", 1, prelu},
    {"ThresholdedRelu", 1, on_floats<kThresholdedRelu>, "alpha"},
    {"Clip", 1, clip, "min max"},
    {"Sigmoid", 1, on_floats<kSigmoid>},
    {"HardSigmoid", 1, on_floats<kHardSigmoid>, "alpha beta"},
    {"Tanh", 1, on_floats<kTanh>},
    {"Swish", 24, on_floats<kSwish>, "alpha"},
    {"HardSwish", 14, on_floats<kHardSwish>},
    {"Gelu", 20, gelu, "approximate"},
    {"Mish", 18, on_floats<kMish>},
    {"Elu", 1, on_floats<kElu>, "alpha"},
    {"Celu", 12, on_floats<kCelu>, "alpha"},
    {"Selu", 6, on_floats<kSelu>, "alpha gamma"},
    {"Softplus", 1, on_floats<kSoftplus>},
    {"Softsign", 1, on_floats<kSoftsign>},
    {"Shrink", 9, [](OpContext& op) { activate(op, kShrink, number_input(op, 0)); }, "bias lambd"},
};

}  // namespace

const Activation& recurrent_activation(std::string_view name) {
  const auto letters = [](std::string_view text) {
    std::string result;
    for (const unsigned char c : text) {
      if (c != '_') result += static_cast<char>(std::tolower(c));
    }
    return result;
  };
  for (const Activation* activation : {&kRelu, &kTanh, &kSigmoid, &kAffine, &kLeakyRelu, &kThresholdedRelu,
                                       &kScaledTanh, &kHardSigmoid, &kElu, &kSoftsign, &kSoftplus}) {
    if (letters(activation->name) == letters(name)) return *activation;
  }
  unsupported("activations = \"{}\"", name);
}

std::span<const Operator> activation_operators() { return kOperators; }

}  // namespace tilesmith
