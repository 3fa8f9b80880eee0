// From the loop IR to machine code. These functions may be called from several threads at once.
#pragma once

#include <string>

#include "base/bytes.h"
#include "loops/kernel.h"
#include "target/target.h"

namespace tilesmith {

// Raised whenever the same steps would give other code. Records carry it, and the compile cache keys on it.
constexpr int kCodegenRevision = 4;

// A position-independent ELF object whose one global symbol is `const ts_kernel symbol` (runtime/kernel.h).
// It may call libm and memcpy or memset. To leave out the packing code, clear `kernel.prepare` first.
Bytes compile_kernel(const ir::Kernel& kernel, const Target& target, const std::string& symbol);

// What compile_kernel makes of the run phases, as text.
std::string kernel_llvm(const ir::Kernel& kernel, const Target& target);
std::string kernel_assembly(const ir::Kernel& kernel, const Target& target);

}  // namespace tilesmith
