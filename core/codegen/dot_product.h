// The loop IR's Dot as one instruction for each vector, where the target has one.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "base/dtype.h"
#include "target/target.h"

namespace tilesmith {

struct DotOperand {
  DType dtype;
  llvm::Value* value;
};

// `sum` plus the products, as ir::Dot describes them. Without an instruction they are taken one step at a time.
llvm::Value* emit_dot(llvm::IRBuilder<>& builder, const Target& target, llvm::Value* sum, int steps, DotOperand first,
                      DotOperand second);

// Op::DotNibbles. The operands have equal lane counts.
llvm::Value* emit_dot_nibbles(llvm::IRBuilder<>& builder, const Target& target, llvm::Value* sum, llvm::Value* bytes,
                              llvm::Value* nibbles);

}  // namespace tilesmith
