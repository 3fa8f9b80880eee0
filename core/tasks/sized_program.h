// A program whose sizes vary, in one run.
#pragma once

#include <span>

#include "tasks/program.h"

namespace tilesmith {

// The case that serves these sizes, or why the program refuses them.
Result<int> case_at(const Program& program, std::span<const int64_t> values);

// The sizes that inputs of these shapes give, or why they fit none. Variables that only a state has come from `rest`,
// or are at their low ends.
Result<SizeValues> sizes_of_inputs(const Program& program, const std::vector<Shape>& shapes,
                                   std::span<const int64_t> rest = {});

struct SizedProgram {
  // With no formulas, cases or shares, and with the calls of this run alone. Tasks and buffers keep their ids, and
  // tasks their keys and names. A task that this run does not call has a weight of 0, and keeps its own sizes.
  // Where the whole has control, a weight counts trips, and this is only a list of the work: it cannot be built.
  Program program;
  std::vector<int64_t> calls;               // for each of those, its position among the whole program's
  std::vector<SizeValues> task_sizes = {};  // follows the tasks: the values that each is called with
};

// The program takes these sizes. One of fixed sizes comes back as it is.
SizedProgram program_at(const Program& program, std::span<const int64_t> values);

// Those at which a task of the program is tuned.
SizeValues own_sizes(const Program& program, const Dag& dag);

// The middle one of Program::typical: where a single figure is taken. Empty for fixed sizes.
SizeValues usual_sizes(const Program& program);

std::string sizes_text(const Program& program, std::span<const int64_t> values);  // "batch=1, length=128"

}  // namespace tilesmith
