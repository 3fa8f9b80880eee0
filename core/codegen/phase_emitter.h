// A phase of the loop IR as an LLVM function.
#pragma once

#include <llvm/IR/Module.h>

#include "loops/kernel.h"
#include "target/target.h"

namespace tilesmith {

// The function is a ts_phase_function (runtime/kernel.h). Its accumulators are stack slots until SROA has run.
// With a `scope` of debug information, an instruction's line is one more than its site, and its column is the scope's
// line.
llvm::Function* emit_phase(llvm::Module& module, const ir::Phase& phase, const Target& target,
                           llvm::DISubprogram* scope = nullptr);

}  // namespace tilesmith
