// Builds ONNX models in memory, and runs programs with the reference evaluator. Link test_models.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "onnx/import.h"
#include "tasks/extract.h"

namespace onnx {
class ModelProto;
}

namespace tilesmith::testing {

// Values are named by strings, and "" omits an optional input.
class ModelBuilder {
 public:
  explicit ModelBuilder(int opset = 17);
  ~ModelBuilder();

  // A size of -1 becomes the symbol "batch".
  std::string input(const std::string& name, const Shape& shape, DType dtype = DType::Float32);
  std::string constant(const TensorData& value, std::string name = "");
  std::string weights(const Shape& shape, float low = -1, float high = 1);  // seeded random values
  std::string node(const std::string& op, const std::vector<std::string>& inputs, const Attributes& attributes = {});
  void node(const std::string& op, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
            const Attributes& attributes);
  void output(const std::string& name);

  onnx::ModelProto& proto() { return *proto_; }
  Bytes bytes() const;
  ImportedModel import(const ImportOptions& options = {}) const;
  // Imports, requires the model to be complete, extracts and evaluates.
  std::vector<TensorData> run(const std::vector<TensorData>& inputs, const ExtractOptions& options = {}) const;

 private:
  std::unique_ptr<onnx::ModelProto> proto_;
  int next_name_ = 0;
};

TensorData floats(Shape shape, const std::vector<float>& values);
TensorData integers(const std::vector<int64_t>& values);  // of rank 1
TensorData random_floats(const Shape& shape, uint64_t seed, float low = -1, float high = 1);

// Runs each call in order. Temporaries and outputs start poisoned, and every argument is checked to fit its buffer.
std::vector<TensorData> evaluate_program(const Program& program, const std::vector<TensorData>& inputs);

// Empty if the types and shapes are equal and each element is within absolute + relative * |expected|. NaN equals NaN.
std::string mismatch(const TensorData& actual, const TensorData& expected, double relative = 1e-4,
                     double absolute = 1e-5);

}  // namespace tilesmith::testing
