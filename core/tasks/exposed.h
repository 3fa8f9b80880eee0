// A model's program that gives inner values too. Unlike extra outputs, this changes no task and no call, so the values
// are those that the shipped build computes on the way.
#pragma once

#include <map>
#include <span>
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
  bool is_signed = false;  // in the model. The program may keep an int8 as a uint8 that is 128 more.
};

struct ExposedProgram {
  Program program;  // the model's own outputs come first
  std::vector<ExposedValue> values;

  std::map<std::string, TensorData> values_in(const std::vector<TensorData>& outputs) const;
};

// Exposes those of the named values that the program writes to memory. Where sizes vary, that is for a run at `sizes`.
ExposedProgram extract_exposed(const ImportedModel& model, const ExtractOptions& options,
                               const std::vector<std::string>& names, std::span<const int64_t> sizes = {});

}  // namespace tilesmith
