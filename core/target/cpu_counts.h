// How many threads a process can keep busy, and how many it is best to give a model.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <tuple>

#include "runtime/pool.h"

namespace tilesmith {

struct CpuCounts {
  int64_t cpus = 1;   // in the affinity mask, where each hardware thread counts
  int64_t cores = 1;  // that those belong to
  double limit = 0;   // the CPUs' worth of time that a container allows, or 0 if it allows all

  int default_threads() const {
    const auto most = static_cast<double>(std::clamp<int64_t>(cpus, 1, TS_MAX_THREADS));
    return static_cast<int>(limit > 0 ? std::min(std::ceil(limit), most) : most);
  }
  // A core's hardware threads share its vector units and its caches, and one tuned thread already fills those.
  int recommended_threads() const { return static_cast<int>(std::clamp<int64_t>(cores, 1, default_threads())); }
  bool is_limited() const { return limit > 0 && default_threads() < cpus; }

  auto fields() { return std::tie(cpus, cores, limit); }  // as a part of a worker's message
};

}  // namespace tilesmith
