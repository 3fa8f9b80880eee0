// Gives a model's inputs their types and sizes, from the file and the user's options.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnx/import.h"

namespace onnx {
class GraphProto;
class TypeProto;
}  // namespace onnx

namespace tilesmith {

struct BoundInput {
  std::string name;
  DType dtype = DType::Float32;
  std::optional<Shape> shape;       // unless it is unsupported or has an unbound size
  std::optional<TensorData> fixed;  // by --const, or by a value that replaces an initializer
  std::string unsupported;
  bool has_initializer = false;
};

struct BoundInputs {
  std::vector<BoundInput> inputs;  // without those that keep their initializers
  std::vector<UnboundSize> unbound;
  std::vector<std::string> warnings;
};

// Throws UserError, which does not name the model.
BoundInputs bind_inputs(const onnx::GraphProto& graph, const ImportOptions& options);

// Why a caller could not pass or receive a value of this type; empty if it could.
std::string unsupported_port_type(const onnx::TypeProto& type);

// The declared shape, if all of its sizes are numbers.
std::optional<Shape> static_shape(const onnx::TypeProto& type);

}  // namespace tilesmith
