// How a float sum is cut up, so that its error does not grow with its length under any schedule.
#pragma once

#include <cstdint>
#include <optional>

#include "loops/nest_walk.h"

namespace tilesmith {

// The register block's terms are added in runs. Each starts from zero, and is then folded into a total.
struct Runs {
  size_t position = 0;               // of the reduction loop that is cut
  int64_t iterations = 1;            // of that loop in one run
  PackedView totals;                 // one for each lane of each accumulator
  std::optional<PackedView> errors;  // what the totals have lost to rounding, if there are many runs
};

struct SumPlan {
  std::optional<Runs> runs;
  // A later pass starts from zero and is folded into the result. Otherwise it goes on from the result.
  bool folds_passes = false;
  std::optional<PackedView> pass_errors;  // what each result has lost to rounding, if there are many passes
};

// Reserves the thread's memory that the plan needs. A short sum, and any other reduction, gets an empty plan.
SumPlan plan_sums(const NestWalk& walk);

}  // namespace tilesmith
