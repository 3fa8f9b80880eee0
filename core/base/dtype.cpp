#include "base/dtype.h"

#include <algorithm>
#include <array>

namespace tilesmith {
namespace {

using enum DType;

// NumPy has no bfloat16 of its own, and saves the ml_dtypes package's as two raw bytes.
constexpr auto kTypes = std::to_array<TypeTraits>({
    {Float32, "float32", TypeKind::Float, 4, 23, Float32, "float", "f4", 1},
    {Int32, "int32", TypeKind::Signed, 4, 0, Int32, "int", "i4", 6},
    {Int64, "int64", TypeKind::Signed, 8, 0, Int64, "long", "i8", 7},
    {Bool, "bool", TypeKind::Bool, 1, 0, Bool, "unsigned char", "b1", 9},
    {UInt8, "uint8", TypeKind::Unsigned, 1, 0, UInt8, "unsigned char", "u1", 2},
    {Int8, "int8", TypeKind::Signed, 1, 0, Int8, "signed char", "i1", 3},
    {Float64, "float64", TypeKind::Float, 8, 52, Float64, "double", "f8", 11},
    {Int16, "int16", TypeKind::Signed, 2, 0, Int16, "short", "i2", 5},
    {UInt16, "uint16", TypeKind::Unsigned, 2, 0, UInt16, "unsigned short", "u2", 4},
    {UInt32, "uint32", TypeKind::Unsigned, 4, 0, UInt32, "unsigned", "u4", 12},
    {UInt64, "uint64", TypeKind::Unsigned, 8, 0, UInt64, "unsigned long", "u8", 13},
    {Float16, "float16", TypeKind::Float, 2, 10, Float32, "unsigned short", "f2", 10},
    {BFloat16, "bfloat16", TypeKind::Float, 2, 7, Float32, "unsigned short", "V2", 16},
    {Int4, "int4", TypeKind::Signed, 1, 0, Int8, "signed char", "i1", 22, 4},
    {UInt4, "uint4", TypeKind::Unsigned, 1, 0, UInt8, "unsigned char", "u1", 21, 4},
    {Float8E4M3Fn, "float8_e4m3fn", TypeKind::Float, 1, 3, Float32, "unsigned char", "V1", 17, 8,
     Specials::AllOnesIsNan},
    {Float8E4M3Fnuz, "float8_e4m3fnuz", TypeKind::Float, 1, 3, Float32, "unsigned char", "V1", 18, 8,
     Specials::MinusZeroIsNan},
    {Float8E5M2, "float8_e5m2", TypeKind::Float, 1, 2, Float32, "unsigned char", "V1", 19},
    {Float8E5M2Fnuz, "float8_e5m2fnuz", TypeKind::Float, 1, 2, Float32, "unsigned char", "V1", 20, 8,
     Specials::MinusZeroIsNan},
});
static_assert(std::ranges::all_of(kTypes, [](const TypeTraits& row) {
  return &row == &kTypes[static_cast<size_t>(row.dtype)];
}));

}  // namespace

std::span<const TypeTraits> all_types() { return kTypes; }

const TypeTraits& traits_of(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)); }

int64_t byte_size(DType dtype) { return traits_of(dtype).bytes; }

std::string_view to_string(DType dtype) { return traits_of(dtype).name; }

std::optional<DType> parse_dtype(std::string_view name) {
  const auto found = std::ranges::find(kTypes, name, &TypeTraits::name);
  return found == kTypes.end() ? std::nullopt : std::optional(found->dtype);
}

}  // namespace tilesmith
