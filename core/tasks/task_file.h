// Tasks as a JSON file that a fresh process can tune with no model:
//   {"format": 1, "tasks": [{"key", "name", "weight", "ops", "dag"}, {"key": "matmul(64,64,64)", "weight": 2}]}
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tasks/registry.h"

namespace tilesmith {

std::string task_file_text(const std::vector<Task>& tasks);

// Registers each task that has a DAG under its stored key, and looks up each that has none. Throws UserError, and
// registers nothing, if a key is malformed, unknown or not its DAG's.
std::vector<Workload> load_task_file(std::string_view text, WorkloadRegistry& registry);

}  // namespace tilesmith
