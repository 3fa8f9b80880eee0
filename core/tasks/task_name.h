// Names a task for people.
#pragma once

#include <string>
#include <vector>

#include "graph/dataflow.h"

namespace tilesmith {

// After the first member that does much of the work, with the steps around it: "conv 3x3 64>64 56x56 +add +relu".
std::string task_name(const Dataflow& flow, std::vector<TensorId> members);

}  // namespace tilesmith
