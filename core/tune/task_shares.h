// How much each task counts: over several programs, and where sizes vary.
#pragma once

#include <span>
#include <vector>

#include "tasks/program.h"
#include "tune/options.h"

namespace tilesmith {

// Adds the program's tasks to a list of distinct ones. One that is there already gains its weight and its runs.
void merge_tasks(std::vector<Task>& tasks, const Program& program);

// For each task, about how many runs of it at its own sizes its calls in `sized` come to. That is from program_at().
std::vector<double> runs_in(const Program& sized, const Program& whole);

// For each time, whether it is among the least, which together count too little to be worth a short budget.
std::vector<bool> negligible_among(std::span<const double> total_ms, const TuneOptions& options);

}  // namespace tilesmith
