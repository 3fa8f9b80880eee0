// A sigmoid divides anyway, so its exponential can be a quotient. With -x = n log 2 + r and p = r / (1 - e^-r), whose
// series is short, e^r is p / (p - r), and the sigmoid is (p - r) / (2^n p + p - r).
#include "loops/sigmoid.h"

#include <numbers>
#include <utility>
#include <vector>

namespace tilesmith {
namespace {

constexpr double kLeastExponent = -20;       // from here down the sigmoid is 1
constexpr double kMostExponent = 89;         // 2^n is infinite here, and the sigmoid 0
constexpr double kRounder = 0x1.8p23 + 127;  // adding it rounds, and leaves the exponent field in the low bits
// Of p, by a minimax fit.
constexpr double kSquareTerm = 0.0833330878;
constexpr double kFourthPowerTerm = -0.00138298411;

const Apply* as_op(const Expr& expr, Op op) {
  const auto* apply = expr.as<Apply>();
  return apply != nullptr && apply->op == op ? apply : nullptr;
}

bool is_one(const Expr& expr) { return expr.as<Literal>() != nullptr && expr.as<Literal>()->value.real == 1; }

}  // namespace

Expr sigmoid_exponent(const Expr& expr) {
  const Apply* quotient = expr.dtype() == DType::Float32 ? as_op(expr, Op::Div) : nullptr;
  const Apply* sum =
      quotient != nullptr && is_one(quotient->operands[0]) ? as_op(quotient->operands[1], Op::Add) : nullptr;
  const Apply* power = sum != nullptr && is_one(sum->operands[1]) ? as_op(sum->operands[0], Op::Exp) : nullptr;
  return power != nullptr ? power->operands[0] : Expr();
}

ir::Register lower_sigmoid(PhaseBuilder& builder, ir::Register exponent) {
  using ir::Register;
  const auto real = [&](Op op, std::vector<Register> operands) {
    return builder.compute(op, DType::Float32, std::move(operands));
  };
  const auto number = [&](double value) { return builder.literal(DType::Float32, make_scalar(DType::Float32, value)); };
  const Register t = real(Op::Min, {real(Op::Max, {exponent, number(kLeastExponent)}), number(kMostExponent)});
  const Register rounded = real(Op::MulAdd, {t, number(std::numbers::log2e), number(kRounder)});
  const Register r = real(Op::MulAdd, {real(Op::Sub, {rounded, number(kRounder)}), number(-std::numbers::ln2), t});
  const Register bits = builder.compute(Op::BitCast, DType::Int32, {rounded});
  const Register fraction_bits = builder.literal(DType::Int32, Scalar{.integer = 23});
  const Register power = real(Op::BitCast, {builder.compute(Op::ShiftLeft, DType::Int32, {bits, fraction_bits})});

  const Register square = real(Op::Mul, {r, r});
  const Register even = real(Op::MulAdd, {square, number(kFourthPowerTerm), number(kSquareTerm)});
  const Register p = real(Op::MulAdd, {square, even, real(Op::MulAdd, {r, number(0.5), number(1)})});
  const Register below = real(Op::Sub, {p, r});
  return real(Op::Div, {below, real(Op::MulAdd, {power, p, below})});
}

}  // namespace tilesmith
