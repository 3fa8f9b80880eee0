// What the machine code of a kernel shows about its quality.
#pragma once

#include <optional>
#include <string_view>

namespace tilesmith {

struct InstructionCounts {
  int instructions = 0;
  int multiply_adds = 0;
  int spills = 0;  // stores and reloads of vector registers that did not fit
};

struct AssemblyCounts {
  InstructionCounts whole;
  std::optional<InstructionCounts> hot_loop;  // the innermost loop with the most multiply-adds, or else the longest
};

// Reads LLVM's commented assembly for x86-64 or AArch64.
AssemblyCounts count_instructions(std::string_view assembly);

}  // namespace tilesmith
