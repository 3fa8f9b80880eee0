// Which part of a schedule each instruction of a kernel's run phases comes from.
//
// The kernel is compiled once more with line tables, which leave its instructions as they are. Code that is timed or
// exported never has them.
#pragma once

#include <string_view>
#include <vector>

#include "loops/kernel.h"
#include "target/target.h"

namespace tilesmith {

struct CodeSite {
  int phase = -1;
  int site = -1;  // a position in that phase's sites

  bool valid() const { return phase >= 0 && site >= 0; }
};

bool is_instruction(std::string_view assembly_line);

// For each line of `assembly`, which kernel_assembly() gave. That of a line with no instruction is not valid.
std::vector<CodeSite> sites_by_line(const ir::Kernel& kernel, const Target& target, std::string_view assembly);

// For each phase, the site of each byte of its function.
std::vector<std::vector<int>> sites_by_byte(const ir::Kernel& kernel, const Target& target);

}  // namespace tilesmith
