// Which of a target's CPU features a function needs. Only files in codegen/ include this.
#pragma once

#include <llvm/IR/Function.h>

#include "target/target.h"

namespace tilesmith {

// Read from the instructions themselves, so no emitter has to declare them. Those that are part of the instruction set
// do not count. Throws UserError if the target lacks one.
CpuFeatures features_used(const llvm::Function& function, const Target& target);

}  // namespace tilesmith
