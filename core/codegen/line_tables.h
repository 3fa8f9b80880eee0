// Debug information that carries sites through LLVM: a line is a site, and a column a phase, both counted from 1.
// Only files in codegen/ include this.
#pragma once

#include <llvm/IR/DIBuilder.h>

#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "codegen/code_sites.h"

namespace tilesmith {

class LineTables {
 public:
  explicit LineTables(llvm::Module& module);

  llvm::DISubprogram* next_phase();  // for emit_phase()
  void finish() { builder_.finalize(); }

 private:
  llvm::DIBuilder builder_;
  llvm::DIFile* file_;
  unsigned phases_ = 0;
};

// An instruction that LLVM made by itself, such as a spill, gets the site of the next one that has a site.

// `marked` is `plain` with line tables. If their instructions do not pair up, no line has a site.
std::vector<CodeSite> read_assembly_sites(std::string_view marked, std::string_view plain);
std::vector<std::vector<int>> read_object_sites(ByteView object, size_t phases);

}  // namespace tilesmith
