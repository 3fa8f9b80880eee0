#include "codegen/arithmetic.h"

#include <llvm/IR/Module.h>

#include <limits>
#include <numbers>

#include "base/error.h"

namespace tilesmith {
namespace {

using llvm::Value;
using Intrinsic = llvm::Intrinsic::IndependentIntrinsics;

int lanes_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

// Float32 operations on one vector type. The coefficients are minimax fits of the relative error.
class RealOps {
 public:
  RealOps(llvm::IRBuilder<>& builder, llvm::Type* type)
      : b_(builder), type_(type), bits_(type->getWithNewType(builder.getInt32Ty())) {}

  Value* apply(Op op, std::span<Value* const> operands) {
    Value* x = operands.front();
    Value* y = operands.back();
    switch (op) {
      case Op::Neg: return b_.CreateFNeg(x);
      case Op::Abs: return b_.CreateUnaryIntrinsic(Intrinsic::fabs, x);
      case Op::Sqrt: return b_.CreateUnaryIntrinsic(Intrinsic::sqrt, x);
      case Op::Floor: return b_.CreateUnaryIntrinsic(Intrinsic::floor, x);
      case Op::Ceil: return b_.CreateUnaryIntrinsic(Intrinsic::ceil, x);
      case Op::Round: return b_.CreateUnaryIntrinsic(Intrinsic::roundeven, x);
      case Op::Exp: return exp(x);
      case Op::Log: return log(x);
      case Op::Tanh:
        return saturating(x, 9, {0.999999979, 0.133810199, 0.00349558138, 2.06089719e-05, 1.3354509e-08},
                          {1, 0.467143355, 0.0258769565, 0.000328562382, 7.77649581e-07});
      case Op::Erf:
        return saturating(x, 4, {1.12837914, 0.19354685, 0.0531019711, 0.00388341828, 0.000284567163, 1.9867629e-06},
                          {1, 0.504858985, 0.115350729, 0.0152073993, 0.00118558845, 3.74200401e-05});
      case Op::Add: return b_.CreateFAdd(x, y);
      case Op::Sub: return b_.CreateFSub(x, y);
      case Op::Mul: return b_.CreateFMul(x, y);
      case Op::Div: return b_.CreateFDiv(x, y);
      case Op::Rem: return library_call("fmodf", operands);
      case Op::Min: return min(x, y);
      case Op::Max: return max(x, y);
      case Op::Equal: return b_.CreateFCmpOEQ(x, y);
      case Op::Less: return b_.CreateFCmpOLT(x, y);
      case Op::LessEqual: return b_.CreateFCmpOLE(x, y);
      case Op::MulAdd: return fma(x, operands[1], y);
      default: return library_call(fmt::format("{}f", to_string(op)), operands);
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

  // A libm function, lane by lane.
  Value* library_call(const std::string& name, std::span<Value* const> operands) {
    const std::vector<llvm::Type*> parameters(operands.size(), b_.getFloatTy());
    const llvm::FunctionCallee function = b_.GetInsertBlock()->getModule()->getOrInsertFunction(
        name, llvm::FunctionType::get(b_.getFloatTy(), parameters, false));
    if (!type_->isVectorTy()) return b_.CreateCall(function, {operands.data(), operands.size()});
    Value* result = llvm::PoisonValue::get(type_);
    for (int lane = 0; lane < lanes_of(result); ++lane) {
      std::vector<Value*> arguments;
      for (Value* operand : operands) arguments.push_back(b_.CreateExtractElement(operand, lane));
      result = b_.CreateInsertElement(result, b_.CreateCall(function, arguments), lane);
    }
    return result;
  }

  llvm::IRBuilder<>& b_;
  llvm::Type* type_;
  llvm::Type* bits_;
};

bool is_signed(DType dtype) { return dtype != DType::UInt8 && dtype != DType::Bool; }

// Neither a zero divisor nor the lowest value over -1 reaches the instruction, which would trap.
Value* divide(llvm::IRBuilder<>& b, bool remainder, bool sign, Value* x, Value* y) {
  Value* zero = llvm::Constant::getNullValue(x->getType());
  Value* by_zero = b.CreateIsNull(y);
  Value* by_minus_one = sign ? b.CreateICmpEQ(y, llvm::Constant::getAllOnesValue(y->getType())) : by_zero;
  Value* divisor = b.CreateSelect(b.CreateOr(by_zero, by_minus_one), llvm::ConstantInt::get(y->getType(), 1), y);
  if (remainder) return sign ? b.CreateSRem(x, divisor) : b.CreateURem(x, divisor);
  Value* quotient = sign ? b.CreateSDiv(x, divisor) : b.CreateUDiv(x, divisor);
  return b.CreateSelect(by_zero, zero, b.CreateSelect(by_minus_one, b.CreateNeg(x), quotient));
}

Value* integer_op(llvm::IRBuilder<>& b, Op op, bool sign, Value* x, Value* y) {
  const auto less = [&](Value* p, Value* q) { return sign ? b.CreateICmpSLT(p, q) : b.CreateICmpULT(p, q); };
  Value* zero = llvm::Constant::getNullValue(x->getType());
  const auto shifted = [&](Value* result) {
    Value* width = llvm::ConstantInt::get(y->getType(), y->getType()->getScalarSizeInBits());
    return b.CreateSelect(b.CreateICmpULT(y, width), result, zero);
  };
  switch (op) {
    case Op::Neg: return b.CreateNeg(x);
    case Op::Abs: return b.CreateSelect(less(x, zero), b.CreateNeg(x), x);
    case Op::Not: return b.CreateNot(x);
    case Op::Add: return b.CreateAdd(x, y);
    case Op::Sub: return b.CreateSub(x, y);
    case Op::Mul: return b.CreateMul(x, y);
    case Op::Div:
    case Op::Rem: return divide(b, op == Op::Rem, sign, x, y);
    case Op::Min: return b.CreateSelect(less(y, x), y, x);
    case Op::Max: return b.CreateSelect(less(x, y), y, x);
    case Op::And: return b.CreateAnd(x, y);
    case Op::Or: return b.CreateOr(x, y);
    case Op::Xor: return b.CreateXor(x, y);
    case Op::ShiftLeft: return shifted(b.CreateShl(x, y));
    case Op::ShiftRight: return shifted(sign ? b.CreateAShr(x, y) : b.CreateLShr(x, y));
    case Op::Equal: return b.CreateICmpEQ(x, y);
    case Op::Less: return less(x, y);
    case Op::LessEqual: return b.CreateNot(less(y, x));
    default: broken("not an integer operation");
  }
}

Value* convert(llvm::IRBuilder<>& b, DType from, DType to, Value* x) {
  llvm::Type* type = register_type(b.getContext(), to, lanes_of(x));
  if (to == DType::Bool) {
    return from == DType::Float32 ? b.CreateFCmpUNE(x, llvm::Constant::getNullValue(x->getType()))
                                  : b.CreateIsNotNull(x);
  }
  if (to == DType::Float32) return is_signed(from) ? b.CreateSIToFP(x, type) : b.CreateUIToFP(x, type);
  if (from == DType::Float32) {
    x = b.CreateIntrinsic(Intrinsic::fptosi_sat, {type->getWithNewBitWidth(64), x->getType()}, {x});
  }
  return b.CreateIntCast(x, type, is_signed(from));
}

}  // namespace

llvm::Type* register_type(llvm::LLVMContext& context, DType dtype, int lanes) {
  llvm::Type* element = dtype == DType::Float32
                            ? llvm::Type::getFloatTy(context)
                            : llvm::Type::getIntNTy(context, dtype == DType::Bool ? 1 : 8 * byte_size(dtype));
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

llvm::Constant* constant_value(llvm::LLVMContext& context, DType dtype, Scalar value, int lanes) {
  llvm::Type* type = register_type(context, dtype, lanes);
  return dtype == DType::Float32 ? llvm::ConstantFP::get(type, value.real)
                                 : llvm::ConstantInt::get(type, value.integer, is_signed(dtype));
}

Value* emit_op(llvm::IRBuilder<>& builder, Op op, DType operand_type, DType result_type,
               std::span<Value* const> operands) {
  if (op == Op::Cast) return convert(builder, operand_type, result_type, operands[0]);
  if (op == Op::Select) return builder.CreateSelect(operands[0], operands[1], operands[2]);
  if (operand_type == DType::Float32) return RealOps(builder, operands[0]->getType()).apply(op, operands);
  return integer_op(builder, op, is_signed(operand_type), operands.front(), operands.back());
}

}  // namespace tilesmith
