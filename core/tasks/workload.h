// A computation that comes from no model, and the program that tunes and exports it like one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tasks/program.h"

namespace tilesmith {

// The largest tensor of a workload, in elements.
constexpr int64_t kMaxWorkloadElements = int64_t{1} << 31;

struct Workload {
  std::string name;
  Dag dag;
  // The values of Role::Constant tensors, by name. One that is missing gets seeded random values.
  std::map<std::string, TensorData> values;
  int64_t weight = 1;
  std::vector<std::string> ops;  // for one that was extracted from a model: Task::ops
  double share = 1;              // likewise, Task::share
};

// Makes an input a constant, so that it can be packed ahead of time. Throws UserError if there is no such argument.
void mark_constant(Workload& workload, const std::string& argument);
// The same, with its value. Throws UserError if the type or shape differs.
void set_constant(Workload& workload, const std::string& argument, TensorData value);

// Calls each workload `weight` times, on inputs and outputs of its own. An argument that is not row-major becomes a
// buffer in the order of its memory. Throws UserError if a DAG does not verify.
Program workload_program(const std::string& name, const std::vector<Workload>& workloads);
inline Program workload_program(const Workload& workload) { return workload_program(workload.name, {workload}); }

}  // namespace tilesmith
