// The element types of tensors, and what is true of each.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tilesmith {

// A Bool is one byte, 0 or 1. Those from Float16 on are storage types: they are loaded, stored and cast, and no
// arithmetic is done in them. A 4-bit integer has a byte to itself, which holds its value as an Int8 or a UInt8 would.
enum class DType {
  Float32,
  Int32,
  Int64,
  Bool,
  UInt8,
  Int8,
  Float64,
  Int16,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Int4,
  UInt4,
  Float8E4M3Fn,
  Float8E4M3Fnuz,
  Float8E5M2,
  Float8E5M2Fnuz,
};

enum class TypeKind { Bool, Signed, Unsigned, Float };

// Which bit patterns of a float are not finite numbers.
enum class Specials {
  Ieee,            // the largest exponent holds the infinities and NaNs
  AllOnesIsNan,    // no infinities
  MinusZeroIsNan,  // no infinities and one zero; the exponent's bias is one more
};

struct TypeTraits {
  DType dtype;
  std::string_view name;
  TypeKind kind;
  int64_t bytes;
  int fraction_bits;                       // of a float, without the leading one
  DType computed_in;                       // itself, unless it is a storage type
  std::string_view c_type;                 // holds one element in an export's C source
  std::string_view npy;                    // its code in a .npy header
  int onnx;                                // its number in ONNX's TensorProto.DataType
  int bits = 8 * static_cast<int>(bytes);  // that a value needs
  Specials specials = Specials::Ieee;
};

std::span<const TypeTraits> all_types();
const TypeTraits& traits_of(DType dtype);

inline bool is_float(DType dtype) { return traits_of(dtype).kind == TypeKind::Float; }  // storage types too
inline bool is_signed_integer(DType dtype) { return traits_of(dtype).kind == TypeKind::Signed; }
inline bool is_unsigned_integer(DType dtype) { return traits_of(dtype).kind == TypeKind::Unsigned; }
inline bool is_integer(DType dtype) { return is_signed_integer(dtype) || is_unsigned_integer(dtype); }  // not Bool
inline DType computed_in(DType dtype) { return traits_of(dtype).computed_in; }
inline bool is_storage(DType dtype) { return computed_in(dtype) != dtype; }
inline bool is_storage_float(DType dtype) { return is_storage(dtype) && is_float(dtype); }

int64_t byte_size(DType dtype);
std::string_view to_string(DType dtype);  // NumPy's names: "float32", "bool", ...
std::optional<DType> parse_dtype(std::string_view name);

// Calls `function` with a zero of the C++ type that stores `dtype`. For a storage float that holds only its bits.
template <typename Function>
decltype(auto) with_element_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::Int32: return function(int32_t{});
    case DType::Int64: return function(int64_t{});
    case DType::Bool:
    case DType::UInt4:
    case DType::Float8E4M3Fn:
    case DType::Float8E4M3Fnuz:
    case DType::Float8E5M2:
    case DType::Float8E5M2Fnuz:
    case DType::UInt8: return function(uint8_t{});
    case DType::Int4:
    case DType::Int8: return function(int8_t{});
    case DType::Float64: return function(double{});
    case DType::Int16: return function(int16_t{});
    case DType::Float16:
    case DType::BFloat16:
    case DType::UInt16: return function(uint16_t{});
    case DType::UInt32: return function(uint32_t{});
    case DType::UInt64: return function(uint64_t{});
    case DType::Float32: break;
  }
  return function(float{});
}

}  // namespace tilesmith
