// From an imported model to its program.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/model.h"
#include "tasks/program.h"

namespace tilesmith {

struct ExtractOptions {
  // Without it there is a task for each node, and no weights are folded or merged.
  bool fuse = true;
  // Names of the graph's values that become further outputs, in this order, after the model's own.
  std::vector<std::string> extra_outputs;
  DType precision = DType::Float32;  // with BFloat16, products may round their float32 operands to it
};

// An incomplete model gives the tasks whose shapes are known. Such a program can be tuned, but not run.
Program extract_program(const ImportedModel& model, const ExtractOptions& options = {});

// The names of the values that the fused program writes to memory, in the graph's order and without the model's
// outputs. As extra outputs they leave its fusion as it is, so they show where two builds begin to differ.
// Where sizes vary, they are those of a run at `sizes`.
std::vector<std::string> observable_values(const ImportedModel& model, std::span<const int64_t> sizes = {});

}  // namespace tilesmith
