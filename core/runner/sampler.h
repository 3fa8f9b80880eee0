// Finds where a kernel's threads spend their time, by interrupting them and noting the instruction that each is at.
// The code is the one that is timed and exported. This takes over the process's SIGPROF.
#pragma once

#include <span>
#include <vector>

#include "runner/loaded_kernel.h"

namespace tilesmith {

// Runs `before` and `steps` until the latter have taken about `seconds`, and gives a result for each of `steps`. Where
// the system has no timers for threads, those have no offsets.
std::vector<PhaseSamples> sample_steps(ThreadPool& pool, std::span<const ts_step> steps, std::span<void* const> locals,
                                       std::span<const ts_step> before, double seconds);

}  // namespace tilesmith
