#include "codegen/reducer.h"

#include <array>

#include "codegen/arithmetic.h"

namespace tilesmith {

// LLVM's own maximum takes twice as many instructions on x86. There each order of the operands passes one's NaN and
// one's zero, and the two results are otherwise equal. So one more instruction merges them.
llvm::Value* emit_combine(llvm::IRBuilder<>& builder, Op reducer, DType dtype, Isa isa, llvm::Value* x,
                          llvm::Value* y) {
  const auto in_order = [&](llvm::Value* a, llvm::Value* b) {
    return emit_op(builder, reducer, dtype, dtype, std::array{a, b});
  };
  if (!is_float(dtype) || (reducer != Op::Min && reducer != Op::Max)) return in_order(x, y);
  if (isa == Isa::Neon) return reducer == Op::Min ? builder.CreateMinimum(x, y) : builder.CreateMaximum(x, y);
  llvm::Type* type = x->getType();
  llvm::Value* one = in_order(x, y);
  llvm::Value* other = in_order(y, x);
  if (reducer == Op::Max) {  // so small a share of a number is rounded away, and -0 + 0 is +0
    return builder.CreateIntrinsic(llvm::Intrinsic::fma, {type}, {other, llvm::ConstantFP::get(type, 0x1p-60), one});
  }
  llvm::Type* bits = type->getWithNewType(builder.getIntNTy(type->getScalarSizeInBits()));
  return builder.CreateBitCast(builder.CreateOr(builder.CreateBitCast(one, bits), builder.CreateBitCast(other, bits)),
                               type);
}

}  // namespace tilesmith
