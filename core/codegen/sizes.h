// Code for sizes that vary.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "base/size.h"

namespace tilesmith {

// A formula's value. The variables' values are at args[argument], which a fixed size does not read.
llvm::Value* emit_size(llvm::IRBuilder<>& builder, const Size& size, llvm::Value* args, int64_t argument);

// For each lane, whether first + lane * step is negative.
llvm::Value* emit_below_zero(llvm::IRBuilder<>& builder, llvm::Value* first, int64_t step, int lanes);

}  // namespace tilesmith
