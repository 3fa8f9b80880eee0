// The prefetches of rows and results that a schedule has: those that its steps state, and a default for the rest.
// Stored schedules rely on the defaults, so these never change. A rule that wants something else states it.
#pragma once

#include <vector>

#include "schedule/state.h"

namespace tilesmith {

// Those that no step has replaced. The loops are final.
std::vector<step::Prefetch> default_prefetches(const State& state, StageId stage);

// Those that the stage reads or stores in whole vectors, and that may lie beyond the core's caches.
std::vector<TensorId> distant_tensors(const State& state, StageId stage);

// Stated and default, without those that are turned off. At most one of each kind for each tensor.
std::vector<step::Prefetch> direct_prefetches(const State& state, StageId stage);

}  // namespace tilesmith
