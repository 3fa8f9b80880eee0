// A timing of a whole model, as the header, the command line and the store's history all show it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/timing.h"
#include "records/timing_log.h"
#include "schedule/steps.h"

namespace tilesmith {

struct BenchmarkResult {
  BenchmarkResult() = default;
  explicit BenchmarkResult(StoredBenchmark stored);

  StoredBenchmark record;
  Time default_time;
  Time time;                     // with the chosen schedules; its value is the p50
  std::optional<Ratio> speedup;  // none if those are the defaults
};

// "other schedules, busy machine", either of those, or nothing. `schedules` is the digest of the present ones.
std::string caveat_of(const BenchmarkResult& result, const std::string& schedules);

// These tell whether a result still describes the schedules that an export would use.
std::string schedule_digest(const Steps& steps);
std::string schedules_digest(const std::vector<std::string>& schedule_digests);  // which follow Program::tasks
std::string schedules_digest(const std::vector<Steps>& schedules);

}  // namespace tilesmith
