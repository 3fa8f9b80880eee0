// A model whose inputs have sizes that vary, held against the same model at fixed sizes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/models.h"

namespace tilesmith::testing {

// Shapes are written as "n 3 h w". The letters n, l, p, h and w are sizes that vary, each from 0.
class RangedModel {
 public:
  explicit RangedModel(int opset) : model_(opset) {}

  // Inputs with random values from `low` to `high`.
  std::string real(const std::string& shape, float low = -1, float high = 1);
  std::string whole(const std::string& shape, int low, int high, DType dtype = DType::Int64);

  std::string weights(const Shape& shape, float low = -1, float high = 1) { return model_.weights(shape, low, high); }
  std::string constant(const TensorData& value) { return model_.constant(value); }
  std::string list(const std::vector<int64_t>& values) { return constant(integers(values)); }
  std::string node(const std::string& op, const std::vector<std::string>& inputs, const Attributes& attributes = {}) {
    return model_.node(op, inputs, attributes);
  }
  // A node whose outputs are the model's.
  void result(const std::string& op, const std::vector<std::string>& inputs, const Attributes& attributes = {},
              int outputs = 1);

  // Imports the model once with ranges. Then, at each of some sizes, it fails the test unless that gives what an import
  // at those sizes does: the same outputs, or a refusal from both.
  void check(bool compiled) const;

 private:
  using Sizes = std::map<std::string, int64_t>;
  struct Input {
    std::vector<std::string> shape;
    DType dtype;
    float low, high;
  };

  std::string add_input(const std::string& shape, Input input);
  std::vector<Sizes> samples() const;
  std::vector<TensorData> inputs_at(const Sizes& sizes) const;

  ModelBuilder model_;
  std::vector<Input> inputs_;
  std::map<std::string, Interval> ranges_;
  int outputs_ = 0;
};

}  // namespace tilesmith::testing
