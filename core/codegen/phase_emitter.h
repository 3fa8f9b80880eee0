// A phase of the loop IR as an LLVM function.
#pragma once

#include <llvm/IR/Module.h>

#include "loops/kernel.h"
#include "target/target.h"

namespace tilesmith {

// The function is a ts_phase_function (runtime/kernel.h). Its accumulators are stack slots until SROA has run.
llvm::Function* emit_phase(llvm::Module& module, const ir::Phase& phase, const Target& target);

}  // namespace tilesmith
