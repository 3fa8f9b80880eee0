// Lays out a model's temporaries and scratch so that those which are never needed together share memory.
#pragma once

#include <cstdint>
#include <vector>

#include "deploy/formula_table.h"

namespace tilesmith {

struct Lifetime {
  int64_t bytes = 0;
  int64_t first_call = 0;
  int64_t last_call = 0;  // included
};

struct WorkspacePlan {
  std::vector<int64_t> offsets;  // one for each lifetime, aligned to TS_ALIGNMENT
  int64_t bytes = 0;
  int64_t peak_live_bytes = 0;      // what no plan could go below
  std::vector<int64_t> live_bytes;  // in each call
};

std::vector<int64_t> live_bytes_of(const std::vector<Lifetime>& lifetimes);  // in each call

WorkspacePlan plan_workspace(std::vector<Lifetime> lifetimes);

struct Restacked {
  std::vector<ts_size> offsets;
  ts_size bytes{};
};

// Keeps the order of a plan, and lets each block sink onto those below it. `bytes` are the blocks' sizes in a run:
// aligned, and no larger than the plan's. So nothing lies higher than it did there.
Restacked restack(const std::vector<Lifetime>& lifetimes, const WorkspacePlan& plan, const std::vector<ts_size>& bytes,
                  FormulaTable& table);

}  // namespace tilesmith
