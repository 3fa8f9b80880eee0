// A reducer as LLVM instructions, with the meaning that compute/reducer.h gives it.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compute/op.h"
#include "target/target.h"

namespace tilesmith {

llvm::Value* emit_combine(llvm::IRBuilder<>& builder, Op reducer, DType dtype, Isa isa, llvm::Value* x, llvm::Value* y);

}  // namespace tilesmith
