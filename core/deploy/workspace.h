// Lays out a model's temporaries and scratch so that those which are never needed together share memory.
#pragma once

#include <cstdint>
#include <vector>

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

WorkspacePlan plan_workspace(std::vector<Lifetime> lifetimes);

}  // namespace tilesmith
