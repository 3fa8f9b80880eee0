// A timing of a whole model, as the header, the command line and the store's history all show it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/timing.h"
#include "records/timing_log.h"
#include "schedule/steps.h"

namespace tilesmith {

struct PeerResult {
  StoredPeer record;
  std::string title;  // "ONNX Runtime 1.20.1"
  Time time;
  std::optional<Ratio> speedup;          // ours over it: its time over ours
  std::optional<Ratio> default_speedup;  // the same with default schedules
  std::string schedules;                 // the digest of those that it took turns with

  // Of one call: its profile's share of the whole, since profiling slows it. Not known if no kernel names the nodes.
  Time time_of(const std::string& task, int64_t weight) const;
};

struct BenchmarkResult {
  BenchmarkResult() = default;
  explicit BenchmarkResult(StoredBenchmark stored);

  StoredBenchmark record;
  Time default_time;
  Time time;                     // with the chosen schedules; its value is the p50
  std::optional<Ratio> speedup;  // none if those are the defaults
  std::vector<PeerResult> peers;
  std::vector<BenchmarkResult> by_size;  // follows StoredBenchmark::by_size
};

// The result, or its part, that is of these sizes.
std::optional<BenchmarkResult> benchmark_at(const BenchmarkResult& result, const NamedSizes& sizes);

// "at length=64, other schedules, busy machine", or any part of that. `schedules` is the digest of the present ones.
std::string caveat_of(const BenchmarkResult& result, const std::string& schedules);

// These tell whether a result still describes the schedules that an export would use.
std::string schedule_digest(const Steps& steps);
std::string schedules_digest(const std::vector<std::string>& schedule_digests);  // which follow Program::tasks
std::string schedules_digest(const std::vector<Steps>& schedules);

}  // namespace tilesmith
