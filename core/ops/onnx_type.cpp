#include "ops/onnx_type.h"

#include <fmt/format.h>

#include <map>
#include <string_view>

namespace tilesmith {

OnnxType describe_onnx_type(int64_t number) {
  static const std::map<int64_t, std::string_view> kOthers = {
      {0, "undefined"},   {8, "string"},      {14, "complex64"}, {15, "complex128"},
      {23, "float4e2m1"}, {24, "float8e8m0"}, {25, "uint2"},     {26, "int2"}};
  for (const TypeTraits& type : all_types()) {
    if (type.onnx == number) return {std::string(type.name), type.dtype};
  }
  return {kOthers.contains(number) ? std::string(kOthers.at(number)) : fmt::format("number {}", number)};
}

}  // namespace tilesmith
