// Declares models whose sizes vary, and runs their programs with the reference evaluator.
#pragma once

#include <string>
#include <vector>

#include "support/models.h"

namespace tilesmith::testing {

// Each size is a number or a symbol.
std::string symbolic_input(ModelBuilder& model, const std::string& name, const std::vector<std::string>& sizes,
                           DType dtype = DType::Float32);

// The sizes of `x` from `first` up to `end`, multiplied, as a tensor of rank 1 that a run computes.
std::string size_product(ModelBuilder& model, const std::string& x, int64_t first, int64_t end);

std::string sliced(ModelBuilder& model, const std::string& x, int64_t axis, int64_t start, int64_t end);

// Repeats each index of dimension 1, as a decoder's exporter writes that.
std::string repeated(ModelBuilder& model, const std::string& x, int64_t rank, int64_t times);

// Keeps a program's states between runs, in memory that is laid out as ProgramState says.
class Instance {
 public:
  explicit Instance(Program program);

  std::vector<TensorData> run(const std::vector<TensorData>& inputs);

 private:
  Program program_;
  SizeValues rest_;                 // the sizes that the states give
  std::vector<TensorData> memory_;  // by state
};

}  // namespace tilesmith::testing
