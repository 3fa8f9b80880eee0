#include "measure/restart_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace tilesmith {

std::vector<std::string> RestartLog::news(std::span<const WorkerStatus> workers) {
  told_.resize(std::max(told_.size(), workers.size()));
  std::vector<std::string> lines;
  for (size_t position = 0; position < workers.size(); ++position) {
    const WorkerStatus& worker = workers[position];
    const int64_t count = worker.faults - std::exchange(told_[position], worker.faults);
    if (count <= 0) continue;
    lines.push_back(fmt::format("Restarted {}{}: {}", worker.name, count > 1 ? fmt::format(" {} times", count) : "",
                                worker.last_fault));
  }
  return lines;
}

}  // namespace tilesmith
