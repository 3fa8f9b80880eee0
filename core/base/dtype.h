// The element types that kernels compute in.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilesmith {

// A Bool is one byte, 0 or 1.
enum class DType { Float32, Int32, Int64, Bool, UInt8, Int8 };

int64_t byte_size(DType dtype);
std::string_view to_string(DType dtype);  // NumPy's names: "float32", "bool", ...
std::optional<DType> parse_dtype(std::string_view name);

// Calls `function` with a zero of the C++ type that stores `dtype`.
template <typename Function>
decltype(auto) with_element_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::Int32: return function(int32_t{});
    case DType::Int64: return function(int64_t{});
    case DType::Bool:
    case DType::UInt8: return function(uint8_t{});
    case DType::Int8: return function(int8_t{});
    case DType::Float32: break;
  }
  return function(float{});
}

}  // namespace tilesmith
