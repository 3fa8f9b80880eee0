// Looks through a program's ranges for sizes that stand for them all: some to check it at, and some that it refuses.
// It tries a seeded sample, with the ends, small values and the values that the program's conditions mention.
#pragma once

#include <string>
#include <vector>

#include "tasks/program.h"

namespace tilesmith {

// The smallest sizes of each case and of each of its regimes, and the typical ones, smallest first. The
// program takes each. For fixed sizes there is one, which is empty.
std::vector<SizeValues> telling_sizes(const Program& program);

struct RefusedSizes {
  std::string reason;  // SizeCheck::text, which names the node
  SizeValues example;
  std::string text;  // a whole sentence, with the reason, the example and the values that do pass
};

// One for each distinct reason.
std::vector<RefusedSizes> refused_sizes(const Program& program);

// The arithmetic of one run.
double flops_at(const Program& program, const SizeValues& sizes);

}  // namespace tilesmith
