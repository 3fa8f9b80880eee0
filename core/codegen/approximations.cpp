#include "codegen/approximations.h"

#include <initializer_list>
#include <iterator>
#include <limits>
#include <numbers>

namespace tilesmith {
namespace {

using llvm::Value;
using Intrinsic = llvm::Intrinsic::IndependentIntrinsics;

// Functions of one vector type. The coefficients are minimax fits of the relative error.
class Approximations {
 public:
  Approximations(llvm::IRBuilder<>& builder, llvm::Type* type)
      : b_(builder), type_(type), bits_(type->getWithNewType(builder.getInt32Ty())) {}

  Value* apply(Op op, Value* x) {
    switch (op) {
      case Op::Exp: return exp(x);
      case Op::Log: return log(x);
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

  // e^x = 2^(n - 1) * 2 e^r. So written, the exponent field runs from 0, which gives zero, to 254, which overflows.
  Value* exp(Value* x) {
    constexpr double kRounder = 0x1.8p23 + 126;  // adding it rounds, and leaves n + 126 in the low bits
    constexpr double kLn2High = 0x1.63p-1;
    x = clamp(x, -87.5, 89);
    Value* shifted = fma(x, real(std::numbers::log2e), real(kRounder));
    Value* n = b_.CreateFSub(shifted, real(kRounder));
    Value* r = fma(n, real(kLn2High - std::numbers::ln2), fma(n, real(-kLn2High), x));
    Value* twice = polynomial(r, {2, 1.999999414, 0.999982982, 0.33335273, 0.0837959646, 0.01658063126});
    return b_.CreateFMul(twice, b_.CreateBitCast(b_.CreateShl(b_.CreateBitCast(shifted, bits_), 23), type_));
  }

  // log x = n log 2 + 2 atanh((m - 1) / (m + 1)), with m between 1 / sqrt 2 and sqrt 2.
  Value* log(Value* x) {
    constexpr int32_t kRootHalf = 0x3f3504f3;
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    Value* tiny = b_.CreateFCmpOLT(x, real(0x1p-126));
    Value* bits = b_.CreateBitCast(b_.CreateSelect(tiny, b_.CreateFMul(x, real(0x1p24)), x), bits_);
    Value* n = b_.CreateAShr(b_.CreateSub(bits, integer(kRootHalf)), 23);
    Value* m = b_.CreateBitCast(b_.CreateSub(bits, b_.CreateShl(n, 23)), type_);
    Value* s = b_.CreateFDiv(b_.CreateFSub(m, real(1)), b_.CreateFAdd(m, real(1)));
    Value* series = b_.CreateFMul(s, polynomial(b_.CreateFMul(s, s), {2, 2. / 3, 2. / 5, 2. / 7, 2. / 9}));
    n = b_.CreateSIToFP(b_.CreateSelect(tiny, b_.CreateSub(n, integer(24)), n), type_);
    Value* result = fma(n, real(std::numbers::ln2), series);
    result = b_.CreateSelect(b_.CreateFCmpOLT(x, real(kInfinity)), result, x);
    result = b_.CreateSelect(b_.CreateFCmpOEQ(x, real(0)), real(-kInfinity), result);
    return b_.CreateSelect(b_.CreateFCmpOLT(x, real(0)), llvm::ConstantFP::getNaN(type_), result);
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
