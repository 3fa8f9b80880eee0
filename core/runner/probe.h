// Questions for a runner about its machine. `command` is a shell command that starts one; if empty, one runs here.
// Both throw UserError if the runner fails, and Cancelled if stopped.
#pragma once

#include <stop_token>
#include <string>

#include "target/cpu_counts.h"
#include "target/target.h"

namespace tilesmith {

class Worker;

struct RunnerInfo {
  std::string host;
  Target target;  // with as many threads as the runner can keep busy
  double round_trip_seconds = 0;
  CpuCounts counts;
};

// The connection test.
RunnerInfo probe_runner(const std::string& command, std::stop_token stop = {});

// The roofline, as bare loops reach it.
struct Ceilings {
  double flops_per_second = 0;
  double memory_bytes_per_second = 0;  // reading more than the last-level cache holds
  double cache_bytes_per_second = 0;   // reading what the second-level cache holds
};

// With the target's vectors and threads. Takes about 0.3 s.
Ceilings measure_ceilings(const Target& target, const std::string& command = {}, std::stop_token stop = {});
Ceilings measure_ceilings(const Target& target, Worker& runner, const std::stop_token& stop);

}  // namespace tilesmith
