// Guards that keep their outcome throughout an innermost loop, as a window's do while its channels are summed.
//
// Much of a small image runs in the versions of a tile that test guards. So such reads choose their memory
// once, before the loop: their own, or as long a row of their fill.
#pragma once

#include <vector>

#include "loops/kernel.h"

namespace tilesmith {

// Reads that pass the same guards, and differ only in a constant offset.
struct SteadyRow {
  ir::Address start;  // of the lowest of them, where the loop's counter is 0
  Scalar fill;
  int64_t elements = 0;  // from there to the end of the last one that the loop reads
  std::vector<const ir::Read*> reads;
};

std::vector<SteadyRow> steady_rows(const ir::Phase& phase, const ir::For& loop);

}  // namespace tilesmith
