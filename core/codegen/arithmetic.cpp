#include "codegen/arithmetic.h"

#include <llvm/IR/Module.h>

#include "base/error.h"
#include "codegen/approximations.h"
#include "codegen/conversions.h"

namespace tilesmith {
namespace {

using llvm::Value;
using Intrinsic = llvm::Intrinsic::IndependentIntrinsics;

int lanes_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

// Operations on one vector type of floats or doubles.
class RealOps {
 public:
  RealOps(llvm::IRBuilder<>& builder, llvm::Type* type) : b_(builder), type_(type) {}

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
      case Op::Add: return b_.CreateFAdd(x, y);
      case Op::Sub: return b_.CreateFSub(x, y);
      case Op::Mul: return b_.CreateFMul(x, y);
      case Op::Div: return b_.CreateFDiv(x, y);
      case Op::Rem: return library_call("fmod", operands);
      case Op::Min: return min(x, y);
      case Op::Max: return max(x, y);
      case Op::Equal: return b_.CreateFCmpOEQ(x, y);
      case Op::Less: return b_.CreateFCmpOLT(x, y);
      case Op::LessEqual: return b_.CreateFCmpOLE(x, y);
      case Op::MulAdd: return fma(x, operands[1], y);
      default: break;
    }
    Value* approximation = emit_approximation(b_, op, x);
    return approximation != nullptr ? approximation : library_call(to_string(op), operands);
  }

 private:
  Value* min(Value* x, Value* y) { return b_.CreateSelect(b_.CreateFCmpOLT(y, x), y, x); }
  Value* max(Value* x, Value* y) { return b_.CreateSelect(b_.CreateFCmpOLT(x, y), y, x); }
  Value* fma(Value* x, Value* y, Value* z) { return b_.CreateIntrinsic(Intrinsic::fma, {type_}, {x, y, z}); }

  // A libm function, lane by lane. `stem` is its name for doubles.
  Value* library_call(std::string_view stem, std::span<Value* const> operands) {
    llvm::Type* element = type_->getScalarType();
    const std::string name = fmt::format("{}{}", stem, element->isFloatTy() ? "f" : "");
    const std::vector<llvm::Type*> parameters(operands.size(), element);
    const llvm::FunctionCallee function = b_.GetInsertBlock()->getModule()->getOrInsertFunction(
        name, llvm::FunctionType::get(element, parameters, false));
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
};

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

}  // namespace

llvm::Type* register_type(llvm::LLVMContext& context, DType dtype, int lanes) {
  llvm::Type* element = llvm::Type::getIntNTy(context, dtype == DType::Bool ? 1 : 8 * byte_size(dtype));
  if (dtype == DType::Float32) element = llvm::Type::getFloatTy(context);
  if (dtype == DType::Float64) element = llvm::Type::getDoubleTy(context);
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

llvm::Constant* constant_value(llvm::LLVMContext& context, DType dtype, Scalar value, int lanes) {
  llvm::Type* type = register_type(context, dtype, lanes);
  return type->isFPOrFPVectorTy() ? llvm::ConstantFP::get(type, to_double(dtype, value))
                                  : llvm::ConstantInt::get(type, value.integer, is_signed_integer(dtype));
}

Value* emit_op(llvm::IRBuilder<>& builder, Op op, DType operand_type, DType result_type,
               std::span<Value* const> operands) {
  if (op == Op::Cast) return emit_cast(builder, operand_type, result_type, operands[0]);
  if (op == Op::BitCast) {
    return builder.CreateBitCast(operands[0], register_type(builder.getContext(), result_type, lanes_of(operands[0])));
  }
  if (op == Op::Quantize) return emit_quantize(builder, result_type, operands[0], operands[1]);
  if (op == Op::Select) return builder.CreateSelect(operands[0], operands[1], operands[2]);
  if (is_float(operand_type)) return RealOps(builder, operands[0]->getType()).apply(op, operands);
  return integer_op(builder, op, is_signed_integer(operand_type), operands.front(), operands.back());
}

}  // namespace tilesmith
