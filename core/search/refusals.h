// Counts what the rules tried and could not do. Rules probe, so some refusals are normal, such as a fusion of axes that
// are not adjacent. Any of a whole schedule is a candidate lost.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "search/sketch.h"

namespace tilesmith {

struct RefusalCount {
  std::string what;  // a step's name, such as "fuse", or "schedule" for a whole one that is not legal
  std::string reason;
  int64_t count = 0;
  bool operator==(const RefusalCount&) const = default;
};

class RefusalCounts {
 public:
  void add(const RefusedStep& refused);
  void add_schedule(const std::string& reason);
  void add(const RefusalCounts& other);

  int64_t total() const;
  std::vector<RefusalCount> by_reason() const;  // the commonest first

 private:
  std::map<std::pair<std::string_view, std::string>, int64_t> counts_;
};

}  // namespace tilesmith
