// Independent programs joined into one. Most of a small library's build goes on its runtime, and this pays it once.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tasks/program.h"

namespace tilesmith::testing {

class ProgramBatch {
 public:
  void add(const Program& part, const std::vector<TensorData>& inputs);

  const Program& program() const { return program_; }
  const std::vector<TensorData>& inputs() const { return inputs_; }
  // Divides the whole program's outputs among the parts, in the order in which they were added.
  std::vector<std::vector<TensorData>> split(const std::vector<TensorData>& outputs) const;

 private:
  Program program_{.name = "batch"};
  std::map<std::string, TaskId> tasks_;  // by key
  std::vector<TensorData> inputs_;
  std::vector<int64_t> output_counts_;
};

}  // namespace tilesmith::testing
