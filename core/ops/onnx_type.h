// ONNX's element types, by their numbers in TensorProto.DataType.
#pragma once

#include <optional>
#include <string>

#include "base/dtype.h"

namespace tilesmith {

struct OnnxType {
  std::string name;
  std::optional<DType> dtype;  // if it is supported
};

OnnxType describe_onnx_type(int64_t number);

}  // namespace tilesmith
