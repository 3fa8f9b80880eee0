#include "search/refusals.h"

#include <algorithm>
#include <functional>

#include "schedule/steps_json.h"

namespace tilesmith {

void RefusalCounts::add(const RefusedStep& refused) { ++counts_[{step_name(refused.step), refused.reason}]; }

void RefusalCounts::add_schedule(const std::string& reason) { ++counts_[{"schedule", reason}]; }

void RefusalCounts::add(const RefusalCounts& other) {
  for (const auto& [key, count] : other.counts_) counts_[key] += count;
}

int64_t RefusalCounts::total() const {
  int64_t sum = 0;
  for (const auto& [key, count] : counts_) sum += count;
  return sum;
}

std::vector<RefusalCount> RefusalCounts::by_reason() const {
  std::vector<RefusalCount> list;
  for (const auto& [key, count] : counts_) list.push_back({std::string(key.first), key.second, count});
  std::ranges::stable_sort(list, std::greater(), &RefusalCount::count);
  return list;
}

}  // namespace tilesmith
