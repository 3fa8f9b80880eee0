// Lines for a log about the workers that failed and were started again.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "measure/measurer.h"

namespace tilesmith {

class RestartLog {
 public:
  // A line for each of one pool's workers that has been restarted since the last call.
  std::vector<std::string> news(std::span<const WorkerStatus> workers);

 private:
  std::vector<int64_t> told_;  // by position, since Slurm's runners all have one name
};

}  // namespace tilesmith
