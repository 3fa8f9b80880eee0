// Writes a group of fused tensors, or a copy, as a task's DAG.
#pragma once

#include <string>
#include <vector>

#include "passes/passes.h"

namespace tilesmith {

struct GroupTask {
  Dag dag;  // where sizes vary, its numbers are the bounds
  std::string name;
  std::vector<Location> arguments;  // follows Dag::arguments()
  std::vector<int> origins;
};

GroupTask group_task(const PlannedFlow& planned, TensorId result);
GroupTask copy_task(const PlannedFlow& planned, const Copy& copy);

}  // namespace tilesmith
