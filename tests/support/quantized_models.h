// Seeded quantised networks. Their scales are powers of two, so the model's own float32 formulas are exact, and any
// right way to compute it gives the same bits.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "support/models.h"

namespace tilesmith::testing {

class QuantizedModel {
 public:
  enum class Layer { Conv, Depthwise, Transposed, Operator, MatMul, Scores, Pool, Concat, Add, Shuffle, Dynamic };

  // Random layers, unless they are given.
  explicit QuantizedModel(uint64_t seed, std::vector<Layer> layers = {});

  ModelBuilder builder;
  std::vector<TensorData> inputs;

 private:
  // Integers, with what dequantises them.
  struct Value {
    std::string name;
    Shape shape;
    DType dtype = DType::UInt8;
    double scale = 1;
    double zero_point = 0;
  };
  struct Weights {
    std::string values, scale, zero_point;
  };

  int64_t pick(int64_t low, int64_t high);
  std::string integers_of(DType dtype, const Shape& shape, int64_t low, int64_t high);
  std::string number(DType dtype, double value);
  Shape shape_of(const std::string& name);
  Value parameters(double scale);
  Value quantize(const std::string& real, Value as);
  std::string dequantize(const Value& x);
  Weights weights(const Shape& shape, int axis);
  std::string real_weights(const Shape& shape, int axis);
  Value after_sums(std::string real, const Value& x, int64_t terms);
  Value convolution(const Value& x, Layer kind);
  Value add(const Value& x, Layer layer);

  std::mt19937_64 random_;
  std::vector<Value> values_;
};

}  // namespace tilesmith::testing
