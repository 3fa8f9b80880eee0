// Casts between the element types as LLVM instructions, with the meanings that compute/op.h gives them.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "base/dtype.h"

namespace tilesmith {

// Needs no function of the compiler's support library, which exports do not link.
llvm::Value* emit_cast(llvm::IRBuilder<>& builder, DType from, DType to, llvm::Value* x);

llvm::Value* emit_quantize(llvm::IRBuilder<>& builder, DType to, llvm::Value* x, llvm::Value* zero_point);

}  // namespace tilesmith
