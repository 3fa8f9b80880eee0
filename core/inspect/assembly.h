// What the machine code of a kernel shows about its quality.
#pragma once

#include <optional>
#include <string_view>

namespace tilesmith {

struct InstructionCounts {
  int instructions = 0;
  int multiply_adds = 0;
  int spills = 0;  // stores and reloads of vector registers that did not fit
  int dot_products = 0;
};

struct AssemblyCounts {
  InstructionCounts whole;
  // The innermost loop with the most dot products, or else the most multiply-adds, or else the longest.
  std::optional<InstructionCounts> hot_loop;
};

// Reads LLVM's commented assembly for x86-64 or AArch64.
AssemblyCounts count_instructions(std::string_view assembly);

}  // namespace tilesmith
