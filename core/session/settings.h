// Where a session keeps its trials, and where it times them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tilesmith {

struct Settings {
  std::filesystem::path store;  // empty: default_store_path()
  std::string target;           // for parse_target(); empty: the CPU of the first runner, or else this one
  int threads = 0;              // 0: all that the first runner, or else this process, may use
  bool cache = true;            // the compile cache

  std::vector<std::string> runners;  // shell commands; with none, and no Slurm tasks, one runs here
  int slurm_tasks = 0;
  std::string srun_options;  // shell text

  int builders = 0;                     // 0: one for each core
  std::optional<double> build_seconds;  // the deadlines of one candidate
  std::optional<double> run_seconds;
  int64_t worker_memory_bytes = 0;  // 0: half of the machine's

  bool winograd = true;  // false: direct convolutions only, in tuning and in all that is built

  bool operator==(const Settings&) const = default;
};

}  // namespace tilesmith
