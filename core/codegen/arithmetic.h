// The loop IR's operations as LLVM instructions, with the meanings that compute/op.h gives them.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "compute/op.h"

namespace tilesmith {

// In a register a Bool is one bit, and a storage type is an integer that holds its bits.
llvm::Type* register_type(llvm::LLVMContext& context, DType dtype, int lanes);

llvm::Constant* constant_value(llvm::LLVMContext& context, DType dtype, Scalar value, int lanes);

// The operands have equal lane counts. `operand_type` is the last operand's.
llvm::Value* emit_op(llvm::IRBuilder<>& builder, Op op, DType operand_type, DType result_type,
                     std::span<llvm::Value* const> operands);

}  // namespace tilesmith
