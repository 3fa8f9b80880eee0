#include "base/conversion.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "base/error.h"
#include "base/float_format.h"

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
        const int64_t rest = value >> std::min(traits_of(dtype).bits - (std::is_signed_v<T> ? 1 : 0), 63);
        fits =
            fits && (value >= 0 ? rest == 0 : rest == -1 && std::is_signed_v<T> && is_signed_integer(tensor.dtype()));
        return value;
      });
      if (fits) return result;
    }
    return tensor;
  });
}

float from_eight_bits(const FloatFormat& format, uint64_t bits) {
  const uint64_t rest = bits & ~format.sign;
  const uint64_t one = uint64_t{1} << format.fraction;
  const auto exponent = static_cast<int>(rest >> format.fraction);
  float magnitude = std::ldexp(static_cast<float>(exponent == 0 ? rest : one + rest % one),
                               std::max(exponent, 1) - format.bias - format.fraction);
  if (rest >= format.overflow || bits == format.overflow) {
    using Limits = std::numeric_limits<float>;
    magnitude = format.specials == Specials::Ieee && rest == format.overflow ? Limits::infinity() : Limits::quiet_NaN();
  }
  return bits == rest ? magnitude : -magnitude;
}

}  // namespace

uint16_t to_storage_bits(DType storage, double value) {
  const FloatFormat format(storage);
  const int fraction = format.fraction;
  const int dropped = std::numeric_limits<double>::digits - 1 - fraction;
  const int bias = format.bias;
  const uint64_t bits = std::bit_cast<uint64_t>(std::abs(value));
  uint64_t result = 0;
  if (std::isnan(value)) {
    result = format.overflow;
    if (format.specials == Specials::Ieee) result |= 1U << (fraction - 1) | (bits >> dropped & (format.sign - 1));
  } else if (std::ilogb(value) <= -bias) {
    result = static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), bias - 1 + fraction)));
  } else {
    const uint64_t rounded = (bits + (uint64_t{1} << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
    result = std::min(rounded - (static_cast<uint64_t>(1023 - bias) << fraction), format.overflow);
  }
  const bool has_sign = std::signbit(value) && (result != 0 || format.specials != Specials::MinusZeroIsNan);
  return static_cast<uint16_t>(result | (has_sign ? format.sign : 0));
}

float from_storage_bits(DType storage, uint16_t bits) {
  if (storage == DType::BFloat16) return std::bit_cast<float>(uint32_t{bits} << 16);
  if (storage != DType::Float16) return from_eight_bits(FloatFormat(storage), bits);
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
  if (byte_size(from) == 1 && dtype == DType::Float32) {  // a whole model's weights may pass through these two
    std::array<float, 256> values{};
    for (size_t bits = 0; bits < values.size(); ++bits) values[bits] = from_storage_bits(from, bits);
    const std::span<const uint8_t> bits = tensor.values<uint8_t>();
    return filled_like<float>(tensor, dtype, [&](int64_t i) { return values[bits[i]]; });
  }
  if (is_storage(from) && dtype == DType::Float32) {
    const std::span<const uint16_t> bits = tensor.values<uint16_t>();
    return filled_like<float>(tensor, dtype, [&](int64_t i) { return from_storage_bits(from, bits[i]); });
  }
  if (is_storage(dtype)) {
    const auto bits = [&](int64_t i) { return to_storage_bits(dtype, tensor.real_at(i)); };
    return byte_size(dtype) == 1 ? filled_like<uint8_t>(tensor, dtype, bits)
                                 : filled_like<uint16_t>(tensor, dtype, bits);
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
  const bool may_change = is_unusual || (is_integer(from) && is_storage(dtype));
  return may_change && from != dtype && is_integer(dtype) ? fitted_integers(tensor, dtype) : tensor;
}

}  // namespace tilesmith
