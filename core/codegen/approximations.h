// The float32 functions that are computed in vector registers, where the C library would take one lane at a time.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compute/op.h"

namespace tilesmith {

// Null if `op` has no approximation, or if `x` is not float32. resources/docs/accuracy.md gives the errors.
llvm::Value* emit_approximation(llvm::IRBuilder<>& builder, Op op, llvm::Value* x);

}  // namespace tilesmith
