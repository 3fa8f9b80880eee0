#include "codegen/sizes.h"

#include <vector>

namespace tilesmith {
namespace {

using Kind = SizeStep::Kind;
using llvm::Value;

Value* extreme(llvm::IRBuilder<>& b, Kind kind, Value* x, Value* y) {
  return b.CreateSelect(kind == Kind::Min ? b.CreateICmpSLT(x, y) : b.CreateICmpSGT(x, y), x, y);
}

// As combine_sizes() does.
Value* combine(llvm::IRBuilder<>& b, Kind kind, Value* x, Value* y) {
  if (kind == Kind::Add) return b.CreateAdd(x, y);
  if (kind == Kind::Multiply) return b.CreateMul(x, y);
  if (kind != Kind::Divide) return extreme(b, kind, x, y);
  // The complement of a negative number is not negative, and its quotient's complement is rounded down.
  Value* sign = b.CreateAShr(x, 63);
  Value* quotient = b.CreateXor(b.CreateUDiv(b.CreateXor(x, sign), extreme(b, Kind::Max, y, b.getInt64(1))), sign);
  return b.CreateSelect(b.CreateICmpSGT(y, b.getInt64(0)), quotient, b.getInt64(0));
}

}  // namespace

Value* emit_size(llvm::IRBuilder<>& builder, const Size& size, Value* args, int64_t argument) {
  const auto element = [&](llvm::Type* type, Value* array, int64_t position) {
    return builder.CreateLoad(type, builder.CreateConstGEP1_64(type, array, position));
  };
  std::vector<Value*> stack;
  for (const auto [kind, value] : size.steps()) {
    if (kind == Kind::Constant) {
      stack.push_back(builder.getInt64(value));
    } else if (kind == Kind::Variable) {
      stack.push_back(element(builder.getInt64Ty(), element(builder.getPtrTy(), args, argument), value));
    } else {
      Value* second = stack.back();
      stack.pop_back();
      stack.back() = combine(builder, kind, stack.back(), second);
    }
  }
  return stack.back();
}

// Lanes are compared in 32 bits where their reach allows, which takes half the vectors.
Value* emit_below_zero(llvm::IRBuilder<>& builder, Value* first, int64_t step, int lanes) {
  if (lanes == 1) return builder.CreateIsNeg(first);
  const int64_t reach = std::abs(step) * lanes;
  llvm::Type* type = reach < INT32_MAX ? builder.getInt32Ty() : builder.getInt64Ty();
  Value* near = extreme(builder, Kind::Max, extreme(builder, Kind::Min, first, builder.getInt64(reach)),
                        builder.getInt64(-reach - 1));
  std::vector<llvm::Constant*> limits;
  for (int lane = 0; lane < lanes; ++lane) limits.push_back(llvm::ConstantInt::getSigned(type, -lane * step));
  return builder.CreateICmpSLT(builder.CreateVectorSplat(lanes, builder.CreateTrunc(near, type)),
                               llvm::ConstantVector::get(limits));
}

}  // namespace tilesmith
