#include "base/conversion.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "base/error.h"

namespace tilesmith {
namespace {

constexpr uint32_t kSign = 0x8000;

template <typename To, typename Element>
TensorData filled_like(const TensorData& tensor, DType dtype, Element element) {
  const int64_t size = tensor.size();
  Bytes bytes(size * sizeof(To));
  for (int64_t i = 0; i < size; ++i) reinterpret_cast<To*>(bytes.data())[i] = static_cast<To>(element(i));
  return {dtype, tensor.shape(), std::move(bytes)};
}

TensorData fitted_integers(const TensorData& tensor, DType dtype) {
  return with_element_type(dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      bool fits = true;
      TensorData result = filled_like<T>(tensor, dtype, [&](int64_t i) {
        const int64_t value = tensor.integer_at(i);
        fits = fits && std::in_range<T>(value) && (value >= 0 || is_signed_integer(tensor.dtype()));
        return value;
      });
      if (fits) return result;
    }
    return tensor;
  });
}

}  // namespace

uint16_t to_storage_bits(DType storage, double value) {
  const int fraction = traits_of(storage).fraction_bits;
  const int dropped = std::numeric_limits<double>::digits - 1 - fraction;
  const int bias = (1 << (14 - fraction)) - 1;
  const uint64_t infinity = kSign - (1U << fraction);
  const uint64_t bits = std::bit_cast<uint64_t>(std::abs(value));
  uint64_t result = 0;
  if (std::isnan(value)) {
    result = infinity | 1U << (fraction - 1) | (bits >> dropped & ~kSign);
  } else if (std::ilogb(value) <= -bias) {
    result = static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), bias - 1 + fraction)));
  } else {
    const uint64_t rounded = (bits + (uint64_t{1} << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
    result = std::min(rounded - (static_cast<uint64_t>(1023 - bias) << fraction), infinity);
  }
  return static_cast<uint16_t>(result | (std::signbit(value) ? kSign : 0));
}

float from_storage_bits(DType storage, uint16_t bits) {
  if (storage == DType::BFloat16) return std::bit_cast<float>(uint32_t{bits} << 16);
  const uint32_t rest = bits & ~kSign;
  const uint32_t magnitude = rest < 0x400     ? std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24F)
                             : rest >= 0x7c00 ? rest << 13 | 0x7f800000
                                              : (rest << 13) + ((127 - 15) << 23);
  return std::bit_cast<float>(magnitude | (bits & kSign) << 16);
}

TensorData converted_floats(const TensorData& tensor, DType dtype) {
  const DType from = tensor.dtype();
  check(is_float(from) && is_float(dtype), "both types are floats");
  if (from == dtype) return tensor;
  if (is_storage(from) && dtype == DType::Float32) {  // a whole model's weights may pass through here
    const std::span<const uint16_t> bits = tensor.values<uint16_t>();
    return filled_like<float>(tensor, dtype, [&](int64_t i) { return from_storage_bits(from, bits[i]); });
  }
  if (is_storage(dtype)) {
    return filled_like<uint16_t>(tensor, dtype, [&](int64_t i) { return to_storage_bits(dtype, tensor.real_at(i)); });
  }
  const auto element = [&](int64_t i) { return tensor.real_at(i); };
  return dtype == DType::Float32 ? filled_like<float>(tensor, dtype, element)
                                 : filled_like<double>(tensor, dtype, element);
}

TensorData fitted(const TensorData& tensor, DType dtype) {
  using enum DType;
  const DType from = tensor.dtype();
  if (is_float(from) && is_float(dtype)) return converted_floats(tensor, dtype);
  const bool is_unusual = from == Int16 || from == UInt16 || from == UInt32 || from == UInt64;
  return is_unusual && from != dtype && is_integer(dtype) ? fitted_integers(tensor, dtype) : tensor;
}

}  // namespace tilesmith
