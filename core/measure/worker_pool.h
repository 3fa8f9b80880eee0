// The real Measurer: long-lived builder and runner processes, here or on other machines.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "measure/measurer.h"

namespace tilesmith {

struct PoolOptions {
  // Shell commands that each start a runner, such as "ssh board tilesmith-runner". With none, one runs here.
  std::vector<std::string> runners;
  // By default, the CPU that the first runner reports. Its `threads` is ignored.
  std::optional<Target> target;
  int threads = 0;                             // 0: as many as the first runner has cores
  int builders = 0;                            // 0: as many as this machine has cores
  std::optional<std::filesystem::path> cache;  // the compile cache, for whole models
  std::string builder;                         // a shell command in the place of tilesmith-builder

  // By default 30 seconds, or 10 minutes for an srun command, which may wait in a queue.
  std::optional<std::chrono::milliseconds> connect_deadline;
  std::chrono::milliseconds build_deadline = std::chrono::seconds(30);
  std::chrono::milliseconds run_deadline = std::chrono::seconds(10);  // plus an allowance for a slow task
  int64_t memory_limit = 0;   // bytes for each worker; 0: half of its machine's memory
  int jobs_per_worker = 500;  // then it is replaced, so that nothing can pile up in it
};

// Waits for the first runner. Throws UserError if none starts or it cannot run the target, and Cancelled if stopped.
std::unique_ptr<Measurer> start_workers(const PoolOptions& options, std::stop_token stop = {});

// The commands for PoolOptions::runners that start `count` runners as Slurm tasks. `srun_options` is shell text.
std::vector<std::string> slurm_runners(int count, const std::string& srun_options);

}  // namespace tilesmith
