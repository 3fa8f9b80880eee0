// A model's program that gives inner values too. Unlike extra outputs, this changes no task and no call, so the values
// are those that the shipped build computes on the way.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tasks/extract.h"

namespace tilesmith {

struct ExposedValue {
  std::string name;
  size_t output = 0;  // the position in Program::outputs of the buffer that holds it
  Shape shape;
  Strides strides;
  int64_t offset = 0;
};

struct ExposedProgram {
  Program program;  // the model's own outputs come first
  std::vector<ExposedValue> values;

  std::map<std::string, TensorData> values_in(const std::vector<TensorData>& outputs) const;
};

// Exposes those of the named values that the program writes to memory.
ExposedProgram extract_exposed(const ImportedModel& model, const ExtractOptions& options,
                               const std::vector<std::string>& names);

}  // namespace tilesmith
