#include "measure/disturbance.h"

#include <algorithm>

namespace tilesmith {

bool is_unsteady(std::vector<double> times) {
  constexpr double kWidestSpread = 1.2;
  if (times.empty()) return false;
  std::ranges::sort(times);
  return times[times.size() - 1 - times.size() / 4] > kWidestSpread * times[times.size() / 4];
}

bool was_busy(const ModelTiming& timing) {
  return timing.contention > kBusyContention || is_unsteady(timing.turn_seconds);
}

}  // namespace tilesmith
