// Names a task for people.
#pragma once

#include <string>
#include <vector>

#include "graph/dataflow.h"

namespace tilesmith {

// `members` are in the order in which they are computed: "conv 3x3 64>64 56x56 +add +relu".
std::string task_name(const Dataflow& flow, const std::vector<TensorId>& members);

}  // namespace tilesmith
