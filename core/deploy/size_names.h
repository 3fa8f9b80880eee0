// What an export's header, example and manifest call the sizes of its tensors.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tasks/program.h"

namespace tilesmith {

struct SizeNames {
  struct Range {
    std::string name;
    int64_t low = 0;
    int64_t high = 0;
    bool derived = false;    // it follows from the variables
    bool from_data = false;  // or from data too, so that only a run tells it
  };

  // Of each input, output and state's past: a variable, a formula, TENSOR.AXIS where no one formula serves all cases,
  // or nothing for a fixed size.
  std::map<BufferId, std::vector<std::string>> dims;
  std::vector<Range> ranges;  // one for each of those names, the variables first
  SizeValues first_run;       // sizes that a new instance takes
};

SizeNames size_names(const Program& program);

}  // namespace tilesmith
