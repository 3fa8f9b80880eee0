// Collects all that a model needs and Tilesmith lacks, as one line for each cause.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace tilesmith {

class UnsupportedList {
 public:
  // `place` is the node or value that has it.
  void add(const std::string& cause, const std::string& place = "");
  // In order of appearance: "NonZero: this operator is not supported ('a', 'b', 'c' and 2 more)".
  std::vector<std::string> lines() const;

 private:
  std::vector<std::string> causes_;
  std::map<std::string, std::vector<std::string>> places_;
};

}  // namespace tilesmith
