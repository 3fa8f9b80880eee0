#include "ops/onnx_type.h"

#include <fmt/format.h>

namespace tilesmith {

OnnxType describe_onnx_type(int64_t number) {
  static const OnnxType kTypes[] = {
      {"undefined"},
      {"float32", DType::Float32},
      {"uint8", DType::UInt8},
      {"int8", DType::Int8},
      {"uint16"},
      {"int16"},
      {"int32", DType::Int32},
      {"int64", DType::Int64},
      {"string"},
      {"bool", DType::Bool},
      {"float16", DType::Float32, true},
      {"double", DType::Float32, true},
      {"uint32"},
      {"uint64"},
      {"complex64"},
      {"complex128"},
      {"bfloat16", DType::Float32, true},
      {"float8e4m3fn"},
      {"float8e4m3fnuz"},
      {"float8e5m2"},
      {"float8e5m2fnuz"},
      {"uint4"},
      {"int4"},
      {"float4e2m1"},
      {"float8e8m0"},
  };
  if (number < 0 || number >= std::ssize(kTypes)) return {fmt::format("number {}", number)};
  return kTypes[number];
}

}  // namespace tilesmith
