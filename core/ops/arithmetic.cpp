// Element-wise arithmetic, comparisons and logic, with broadcasting, and conversions between types.
#include <algorithm>
#include <cmath>

#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using namespace formula;

// Before opset 7, `axis` says where the second operand's dimensions start among the first's.
std::vector<Array> operand_pair(OpContext& op) {
  const Array& a = op.input(0);
  const Array& b = op.input(1);
  if (!op.flag("broadcast") || !op.has("axis") || b.size() == 1) return {a, b};
  const int trailing = a.rank() - resolve_axis(op.integer("axis"), a.rank());
  if (trailing < b.rank()) fail("the second input does not fit the first at axis {}", op.integer("axis"));
  Dims shape = b.shape;
  shape.resize(trailing, 1);
  return {a, op.reshape(b, shape)};
}

void require_operands(Op operation, const std::vector<Array>& operands) {
  require_same_type(operands);
  const DType dtype = operands[0].dtype;
  if (!accepts(operation, Elements(operand_count(operation), literal(dtype, 0.0)))) {
    unsupported("an input of type {}", to_string(dtype));
  }
}

void apply_checked(OpContext& op, Op operation, const std::vector<Array>& operands) {
  require_operands(operation, operands);
  op.set_output(op.apply(operation, operands));
}

template <Op kOperation>
void unary(OpContext& op) {
  apply_checked(op, kOperation, {op.input(0)});
}

template <Op kOperation>
void binary(OpContext& op) {
  apply_checked(op, kOperation, operand_pair(op));
}

template <Op kOperation>
void swapped(OpContext& op) {
  const std::vector<Array> operands = operand_pair(op);
  apply_checked(op, kOperation, {operands[1], operands[0]});
}

Array sum_of_inputs(OpContext& op) {
  const std::vector<Array> terms = op.inputs();
  require_operands(Op::Add, terms);
  Array total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) total = op.apply(Op::Add, {total, terms[i]});
  return total;
}

void sum(OpContext& op) { op.set_output(sum_of_inputs(op)); }

void mean(OpContext& op) {
  op.set_output(op.map("mean", {sum_of_inputs(op)}, [&](const Elements& e) { return e[0] / op.input_count(); }));
}

// A NaN in any input gives NaN. Min and Max pass on only their first operand's, so the second needs a test.
void extreme(OpContext& op, Op operation) {
  std::vector<Array> operands = op.inputs();
  require_same_type(operands);
  std::ranges::stable_partition(operands, [&](const Array& x) { return !op.is_constant(x); });
  Array best = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    const std::optional<float> bound = known_real(op, operands[i]);
    const bool may_be_nan = is_float(best.dtype) && (!bound || std::isnan(*bound));
    best = op.map(std::string(to_string(operation)), {best, operands[i]}, [&](const Elements& e) {
      return may_be_nan ? select(equal(e[1], e[1]), compute(operation, e), e[1]) : compute(operation, e);
    });
  }
  op.set_output(best);
}

// By squaring, since the general power is a call to the C library for each element.
Expr whole_power(const Expr& x, int exponent) {
  if (exponent < 0) return 1 / whole_power(x, -exponent);
  if (exponent <= 1) return exponent == 0 ? like(x, 1) : x;
  const Expr even = square(whole_power(x, exponent / 2));
  return exponent % 2 == 0 ? even : even * x;
}

// Unlike a square root, it is +0 at -0 and infinite at minus infinity.
Expr half_power(const Expr& x) { return square_root(select(equal(x, like(x, -kInfinity)), -x, x + 0)); }

// Exact, where float32 would round. A negative exponent truncates to zero unless the base is 1 or -1.
Expr integer_power(const Expr& base, const Expr& exponent) {
  constexpr int kBits = 6;  // a larger exponent overflows any base but 0, 1 and -1
  const Expr count = magnitude(cast(DType::Int64, exponent));
  const auto has_bit = [&](int bit) { return opposite(is_zero(compute(Op::And, {count, axis_value(1 << bit)}))); };
  Expr result = like(base, 1);
  Expr factor = base;
  for (int bit = 0; bit < kBits; ++bit, factor = square(factor)) result = select(has_bit(bit), result * factor, result);
  const Expr vanishes = select(is_zero(base), opposite(is_zero(count)),
                               both(is_negative(exponent), less(like(base, 1), magnitude(base))));
  return select(vanishes, like(base, 0), result);
}

void power(OpContext& op) {
  constexpr double kLargestUnrolled = 16;
  number_input(op, 0);
  number_input(op, 1);
  const std::vector<Array> operands = operand_pair(op);
  const DType dtype = operands[0].dtype;
  const std::optional<TensorData> fixed = operands[1].size() == 1 ? op.known(operands[1]) : std::nullopt;
  op.set_output(op.map("pow", operands, [&](const Elements& e) {
    if (!is_float(dtype) && !is_float(e[1].dtype())) return integer_power(e[0], e[1]);
    const double exponent = fixed ? fixed->real_at(0) : kInfinity;
    if (exponent == std::floor(exponent) && std::abs(exponent) <= kLargestUnrolled) {
      return whole_power(e[0], static_cast<int>(exponent));
    }
    // Float32 would round a long integer.
    const bool in_float32 = dtype == DType::Float32 && e[1].dtype() != DType::Float64;
    const Expr base = cast(in_float32 ? DType::Float32 : DType::Float64, e[0]);
    if (std::abs(exponent) == 0.5) return cast(dtype, exponent > 0 ? half_power(base) : 1 / half_power(base));
    return cast(dtype, compute(Op::Pow, {base, cast(base.dtype(), e[1])}));
  }));
}

void mod(OpContext& op) {
  const std::vector<Array> operands = operand_pair(op);
  require_operands(Op::Rem, operands);
  const int64_t truncates = op.integer("fmod", 0);
  if (truncates != 0 && truncates != 1) fail("fmod cannot be {}", truncates);
  op.set_output(op.map("mod", operands, [&](const Elements& e) {
    if (truncates == 1) return compute(Op::Rem, e);
    const Expr rest = modulo(e[0], e[1]);
    // A float's zero has the divisor's sign too.
    return !is_float(rest.dtype()) ? rest : select(is_negative(e[1]), -magnitude(rest), magnitude(rest));
  }));
}

// A count that is negative or too large shifts every bit out, which leaves -1 of a negative number shifted right.
void bit_shift(OpContext& op) {
  if (!op.has("direction")) fail("the attribute direction is missing");
  const bool left = op.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const std::vector<Array> operands = operand_pair(op);
  if (left) return apply_checked(op, Op::ShiftLeft, operands);
  require_operands(Op::ShiftRight, operands);
  op.set_output(op.map("shift_right", operands, [](const Elements& e) {
    const Expr sign = -cast(e[0].dtype(), is_negative(e[0]));
    return select(within(e[1], 8 * byte_size(e[0].dtype())), compute(Op::ShiftRight, e), sign);
  }));
}

void reciprocal(OpContext& op) {
  op.set_output(op.map("reciprocal", {op.float_input(0)}, [](const Elements& e) { return 1 / e[0]; }));
}

void sign(OpContext& op) {
  op.set_output(op.map("sign", {number_input(op, 0)}, [](const Elements& e) {
    const Expr& x = e[0];
    const Expr rest = is_float(x.dtype()) ? magnitude(x) : x;  // +0 or NaN
    return select(less(like(x, 0), x), like(x, 1), select(is_negative(x), like(x, -1), rest));
  }));
}

void is_nan(OpContext& op) {
  op.set_output(op.map("is_nan", {op.float_input(0)}, [](const Elements& e) { return opposite(equal(e[0], e[0])); }));
}

void is_inf(OpContext& op) {
  op.set_output(op.map("is_inf", {op.float_input(0)}, [&](const Elements& e) {
    const auto detects = [&](std::string_view attribute, double value) {
      return op.flag(attribute, true) ? equal(e[0], like(e[0], value)) : literal(DType::Bool, 0.0);
    };
    return either(detects("detect_negative", -kInfinity), detects("detect_positive", kInfinity));
  }));
}

void where(OpContext& op) {
  if (op.input(0).dtype != DType::Bool) fail("the condition must hold bool");
  require_same_type({op.input(1), op.input(2)});
  op.set_output(op.map("where", {op.input(0), op.input(1), op.input(2)},
                       [](const Elements& e) { return select(e[0], e[1], e[2]); }));
}

void convert(OpContext& op, DType dtype) {
  const Array& x = op.input(0);
  if (x.dtype == dtype || !is_storage(dtype) || byte_size(dtype) > 1) return op.set_output(cast_array(op, x, dtype));
  if (is_float(dtype) && op.flag("saturate", true)) return op.set_output(saturating_cast(op, x, dtype));
  if (is_float(dtype) || !is_float(x.dtype)) return op.set_output(cast_array(op, x, dtype));
  // Only on its way to 4 bits is a float rounded. Out of range, ONNX leaves the result open, and its reference gives 0.
  op.set_output(op.map("cast", {x}, [&](const Elements& e) {
    const Expr whole = compute(Op::Round, {cast(computed_in(x.dtype), e[0])});
    const Expr fits = within(whole + (is_signed_integer(dtype) ? 8 : 0), 16);
    return cast(dtype, select(fits, whole, like(whole, 0)));
  }));
}

constexpr std::string_view kLegacy = "axis broadcast";
constexpr std::string_view kCastLimits = "no strings, 2-bit integers, float8e8m0, or floats of under 8 bits";

// `round_mode` bears only on float8e8m0, which is refused as a type.
constexpr Operator kOperators[] = {
    {"Add", 1, binary<Op::Add>, kLegacy},
    {"Sub", 1, binary<Op::Sub>, kLegacy},
    {"Mul", 1, binary<Op::Mul>, kLegacy},
    {"Div", 1, binary<Op::Div>, kLegacy, "integer division by zero gives zero"},
    {"Pow", 1, power, kLegacy},
    {"Mod", 10, mod, "fmod"},
    {"Sum", 1, sum},
    {"Mean", 1, mean},
    {"Min", 1, [](OpContext& op) { extreme(op, Op::Min); }},
    {"Max", 1, [](OpContext& op) { extreme(op, Op::Max); }},
    {"Neg", 1, unary<Op::Neg>},
    {"Abs", 1, unary<Op::Abs>},
    {"Sign", 9, sign},
    {"Reciprocal", 1, reciprocal},
    {"Sqrt", 1, unary<Op::Sqrt>},
    {"Exp", 1, unary<Op::Exp>},
    {"Log", 1, unary<Op::Log>},
    {"Log1p", 29, unary<Op::Log1p>},
    {"Expm1", 29, unary<Op::Expm1>},
    {"Erf", 9, unary<Op::Erf>},
    {"Floor", 1, unary<Op::Floor>},
    {"Ceil", 1, unary<Op::Ceil>},
    {"Round", 11, unary<Op::Round>},
    {"Sin", 7, unary<Op::Sin>},
    {"Cos", 7, unary<Op::Cos>},
    {"Tan", 7, unary<Op::Tan>},
    {"Asin", 7, unary<Op::Asin>},
    {"Acos", 7, unary<Op::Acos>},
    {"Atan", 7, unary<Op::Atan>},
    {"Sinh", 9, unary<Op::Sinh>},
    {"Cosh", 9, unary<Op::Cosh>},
    {"Asinh", 9, unary<Op::Asinh>},
    {"Acosh", 9, unary<Op::Acosh>},
    {"Atanh", 9, unary<Op::Atanh>},
    {"Equal", 1, binary<Op::Equal>, kLegacy},
    {"Less", 1, binary<Op::Less>, kLegacy},
    {"LessOrEqual", 12, binary<Op::LessEqual>},
    {"Greater", 1, swapped<Op::Less>, kLegacy},
    {"GreaterOrEqual", 12, swapped<Op::LessEqual>},
    {"IsNaN", 9, is_nan},
    {"IsInf", 10, is_inf, "detect_negative detect_positive"},
    {"Not", 1, unary<Op::Not>},
    {"And", 1, binary<Op::And>, kLegacy},
    {"Or", 1, binary<Op::Or>, kLegacy},
    {"Xor", 1, binary<Op::Xor>, kLegacy},
    {"BitwiseNot", 18, unary<Op::Not>},
    {"BitwiseAnd", 18, binary<Op::And>},
    {"BitwiseOr", 18, binary<Op::Or>},
    {"BitwiseXor", 18, binary<Op::Xor>},
    {"BitShift", 11, bit_shift, "direction"},
    {"Where", 9, where},
    {"Cast", 6, [](OpContext& op) { convert(op, op.dtype_of(op.integer("to"))); }, "to saturate round_mode",
     kCastLimits},
    {"CastLike", 15, [](OpContext& op) { convert(op, op.input(1).dtype); }, "saturate round_mode", kCastLimits},
};

}  // namespace

std::span<const Operator> arithmetic_operators() { return kOperators; }

}  // namespace tilesmith
