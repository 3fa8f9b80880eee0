// A line of a details table. The value carries its unit.
#pragma once

#include <string>

namespace tilesmith {

struct Fact {
  std::string name;
  std::string value;
  bool operator==(const Fact&) const = default;
};

}  // namespace tilesmith
