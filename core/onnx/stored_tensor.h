// The tensors and attributes that an ONNX file stores.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "graph/attributes.h"
#include "ops/onnx_type.h"

namespace onnx {
class AttributeProto;
class TensorProto;
}  // namespace onnx

namespace tilesmith {

// Where a file's tensors are.
struct TensorSource {
  std::shared_ptr<const void> owner;          // of the parsed file, whose bytes values borrow
  std::optional<std::filesystem::path> file;  // absolute; its external data is beside it
};

struct StoredTensor {
  OnnxType type;
  Shape shape;
  std::function<TensorData()> read;  // empty if the type cannot be computed in
};

// Checks that the values are all there, without reading them. Throws UserError, which does not name the model.
StoredTensor stored_tensor(const onnx::TensorProto& proto, const TensorSource& source);

// An attribute's value, which is opaque for a subgraph or a tensor of an unusable type.
Attribute stored_attribute(const onnx::AttributeProto& proto, const TensorSource& source);

}  // namespace tilesmith
