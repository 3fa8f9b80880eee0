// Gives a model's inputs their types and sizes, from the file and the user's options.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "onnx/import.h"
#include "onnx/states.h"

namespace onnx {
class GraphProto;
class TypeProto;
class ValueInfoProto;
}  // namespace onnx

namespace tilesmith {

struct BoundInput {
  std::string name;
  DType dtype = DType::Float32;
  std::optional<Dims> shape;        // unless it is unsupported or has an unbound size
  std::optional<TensorData> fixed;  // by --const, or by a value that replaces an initializer
  std::string unsupported;
  bool has_initializer = false;
};

// What an option allows a size that is a formula of others.
struct SizeLimit {
  std::string name;
  Size size;
  Interval allowed;
};

struct BoundInputs {
  std::vector<BoundInput> inputs;  // without those that keep their initializers
  std::vector<UnboundSize> unbound;
  std::vector<std::string> warnings;
  std::vector<SizeVariable> variables;               // each one's typical value is its high end
  std::map<std::string, Size, std::less<>> symbols;  // the sizes that the file names
  std::vector<SizeLimit> limits;
  std::vector<NamedState> states;

  // With another formula in the place of each variable. `variables` and `states` stay as they are.
  BoundInputs with(const std::function<Size(const SizeVariable&)>& value) const;
};

// Throws UserError, which does not name the model.
BoundInputs bind_inputs(const onnx::GraphProto& graph, const ImportOptions& options);

// What the file calls each dimension of a tensor; empty where it has a number or no name.
std::vector<std::string> size_names(const onnx::ValueInfoProto& tensor);

// Why a caller could not pass or receive a value of this type; empty if it could.
std::string unsupported_port_type(const onnx::TypeProto& type);

// The declared shape, if all of its sizes are numbers.
std::optional<Shape> static_shape(const onnx::TypeProto& type);

}  // namespace tilesmith
