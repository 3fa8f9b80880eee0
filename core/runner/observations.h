// What a runner can see inside a run, beyond how long it takes.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

namespace tilesmith {

// One phase of a kernel, over many runs.
struct PhaseSamples {
  double seconds = 0;            // the median
  double thread_use = 0;         // the share of all threads' time that they spent inside its function
  std::vector<int64_t> offsets;  // where a clock found those threads, from the start of the function

  auto fields() { return std::tie(seconds, thread_use, offsets); }
};

// The time from one thread's first item of a phase to its last, in seconds since the run began.
struct ThreadSpan {
  int64_t thread = 0;
  int64_t call = 0;  // a position in Program::calls
  int64_t phase = 0;
  double begin = 0;
  double end = 0;

  auto fields() { return std::tie(thread, call, phase, begin, end); }
};

// One run of a model, in the order of its calls.
struct RunTrace {
  std::vector<ThreadSpan> spans;
  int64_t runs = 0;  // it is the median of so many

  auto fields() { return std::tie(spans, runs); }
};

}  // namespace tilesmith
