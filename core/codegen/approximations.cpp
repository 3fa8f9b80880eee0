#include "codegen/approximations.h"

#include <initializer_list>
#include <iterator>
#include <limits>
#include <numbers>

namespace tilesmith {
namespace {

using llvm::Value;
using Intrinsic = llvm::Intrinsic::IndependentIntrinsics;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Functions of one vector type. The coefficients are minimax fits of the relative error.
class Approximations {
 public:
  Approximations(llvm::IRBuilder<>& builder, llvm::Type* type)
      : b_(builder), type_(type), bits_(type->getWithNewType(builder.getInt32Ty())) {}

  Value* apply(Op op, Value* x) {
    switch (op) {
      case Op::Exp: return exp(x);
      case Op::Expm1: return expm1(x);
      case Op::Log: return log(x);
      case Op::Log1p: return log1p(x);
      case Op::Tanh:
        return saturating(x, 9, {0.999999979, 0.133810199, 0.00349558138, 2.06089719e-05, 1.3354509e-08},
                          {1, 0.467143355, 0.0258769565, 0.000328562382, 7.77649581e-07});
      case Op::Erf:
        return saturating(x, 4, {1.12837914, 0.19354685, 0.0531019711, 0.00388341828, 0.000284567163, 1.9867629e-06},
                          {1, 0.504858985, 0.115350729, 0.0152073993, 0.00118558845, 3.74200401e-05});
      default: return nullptr;
    }
  }

 private:
  Value* real(double value) { return llvm::ConstantFP::get(type_, value); }
  Value* integer(int32_t value) { return llvm::ConstantInt::getSigned(bits_, value); }
  Value* min(Value* x, Value* y) { return b_.CreateSelect(b_.CreateFCmpOLT(y, x), y, x); }
  Value* max(Value* x, Value* y) { return b_.CreateSelect(b_.CreateFCmpOLT(x, y), y, x); }
  Value* clamp(Value* x, double low, double high) { return min(max(x, real(low)), real(high)); }
  Value* fma(Value* x, Value* y, Value* z) { return b_.CreateIntrinsic(Intrinsic::fma, {type_}, {x, y, z}); }

  // The coefficients start with the constant term.
  Value* polynomial(Value* x, std::initializer_list<double> coefficients) {
    Value* sum = nullptr;
    for (auto term = std::rbegin(coefficients); term != std::rend(coefficients); ++term) {
      sum = sum != nullptr ? fma(sum, x, real(*term)) : real(*term);
    }
    return sum;
  }

  // An odd function that is -1 and 1 beyond `limit`, as x P(x^2) / Q(x^2).
  Value* saturating(Value* x, double limit, std::initializer_list<double> p, std::initializer_list<double> q) {
    x = clamp(x, -limit, limit);
    Value* square = b_.CreateFMul(x, x);
    Value* ratio = b_.CreateFDiv(b_.CreateFMul(x, polynomial(square, p)), polynomial(square, q));
    return clamp(ratio, -1, 1);
  }

  // x = n * step + rest.
  struct Split {
    Value* n;
    Value* rest;
    Value* power;  // 2^n times 2^shift, or exactly 0 where that is 2^-127
  };

  // One product is enough: `step` is a multiple of log 2, whose float32 value is only 3e-9 off.
  Split split(Value* x, double step, int shift) {
    Value* rounder = real(0x1.8p23 + 127 + shift);  // adding it rounds, and leaves the exponent field in the low bits
    Value* shifted = fma(x, real(1 / step), rounder);
    Value* n = b_.CreateFSub(shifted, rounder);
    return {n, fma(n, real(-step), x), b_.CreateBitCast(b_.CreateShl(b_.CreateBitCast(shifted, bits_), 23), type_)};
  }

  // The square of e^(x / 2), which is always in range, so that the last product rounds a subnormal result rightly.
  // Far below that, as under a mask, the root is exactly 0 and nothing underflows, which some cores are slow at.
  Value* exp(Value* x) {
    const Split parts = split(clamp(x, -176, 89), 2 * std::numbers::ln2, 0);
    Value* series =
        polynomial(parts.rest, {1, 0.5, 0.124999985, 0.0208331496, 0.00260427454, 0.000261524518, 2.15851287e-05});
    Value* root = b_.CreateFMul(series, parts.power);
    return b_.CreateFMul(root, root);
  }

  // e^x - 1 = 2 (h (e^r - 1) + h - 1/2) with h = 2^(n - 1), since 2^n itself may overflow.
  Value* expm1(Value* x) {
    const Split parts = split(clamp(x, -20, 89), std::numbers::ln2, -1);
    Value* small = b_.CreateFMul(
        parts.rest, polynomial(parts.rest, {1, 0.49999997, 0.166665435, 0.0416672006, 0.00836658478, 0.00138825213}));
    Value* half = fma(parts.power, small, b_.CreateFSub(parts.power, real(0.5)));
    return b_.CreateSelect(b_.CreateFCmpOEQ(parts.n, real(0)), small, b_.CreateFAdd(half, half));
  }

  // A normal x = 2^n (1 + excess), where 1 + excess is between 1 / sqrt 2 and sqrt 2.
  struct Binade {
    Value* n;
    Value* excess;
  };

  Binade binade(Value* x) {
    constexpr int32_t kRootHalf = 0x3f3504f3;
    Value* bits = b_.CreateBitCast(x, bits_);
    Value* n = b_.CreateAShr(b_.CreateSub(bits, integer(kRootHalf)), 23);
    return {n, b_.CreateFSub(b_.CreateBitCast(b_.CreateSub(bits, b_.CreateShl(n, 23)), type_), real(1))};
  }

  // log(1 + f) = 2 atanh(q / 2), with q = f / (1 + f / 2).
  Value* log_of_excess(Value* f) {
    Value* q = b_.CreateFDiv(f, fma(f, real(0.5), real(1)));
    return b_.CreateFMul(q, polynomial(b_.CreateFMul(q, q), {1, 1. / 12, 1. / 80, 1. / 448, 1. / 2304}));
  }

  // `result` is the logarithm of `x` wherever that is positive and finite.
  Value* with_log_edges(Value* x, Value* result) {
    result = b_.CreateSelect(b_.CreateFCmpOLT(x, real(kInfinity)), result, x);
    result = b_.CreateSelect(b_.CreateFCmpOEQ(x, real(0)), real(-kInfinity), result);
    return b_.CreateSelect(b_.CreateFCmpOLT(x, real(0)), llvm::ConstantFP::getNaN(type_), result);
  }

  Value* log(Value* x) {
    Value* tiny = b_.CreateFCmpOLT(x, real(0x1p-126));
    const Binade parts = binade(b_.CreateSelect(tiny, b_.CreateFMul(x, real(0x1p24)), x));
    Value* n = b_.CreateSIToFP(b_.CreateSelect(tiny, b_.CreateSub(parts.n, integer(24)), parts.n), type_);
    return with_log_edges(x, fma(n, real(std::numbers::ln2), log_of_excess(parts.excess)));
  }

  // Near 0 the excess is x itself, with the digits that 1 + x has lost.
  Value* log1p(Value* x) {
    Value* sum = b_.CreateFAdd(x, real(1));
    const Binade parts = binade(sum);
    Value* series = log_of_excess(b_.CreateSelect(b_.CreateIsNull(parts.n), x, parts.excess));
    // Written so, the first term is -0 when n is 0, and keeps the sign of a zero.
    Value* minus_n = b_.CreateSIToFP(b_.CreateNeg(parts.n), type_);
    return with_log_edges(sum, fma(minus_n, real(-std::numbers::ln2), series));
  }

  llvm::IRBuilder<>& b_;
  llvm::Type* type_;
  llvm::Type* bits_;
};

}  // namespace

Value* emit_approximation(llvm::IRBuilder<>& builder, Op op, Value* x) {
  if (!x->getType()->getScalarType()->isFloatTy()) return nullptr;
  return Approximations(builder, x->getType()).apply(op, x);
}

}  // namespace tilesmith
