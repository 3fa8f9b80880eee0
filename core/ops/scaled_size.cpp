#include "ops/scaled_size.h"

#include <cmath>
#include <limits>

#include "ops/operator.h"

namespace tilesmith {
namespace {

constexpr int kDigits = std::numeric_limits<float>::digits;
constexpr int64_t kLargestWhole = int64_t{1} << (kDigits - 1);  // up to here, a float32 has a digit after the point
constexpr int64_t kLargestDenominator = 4096;

int64_t scaled(int64_t size, float scale, bool to_nearest) {
  const float product = static_cast<float>(size) * scale + (to_nearest ? 0.5F : 0);
  if (!(product < static_cast<float>(kMaxTensorBytes))) fail("the scale {} is too large", scale);
  return scale == 1 ? size : static_cast<int64_t>(product);
}

// Most scales stand for a simple fraction, which gives the same sizes.
std::optional<Size> by_fraction(const Size& size, float scale) {
  for (int64_t below = 1; below <= kLargestDenominator; ++below) {
    const int64_t above = std::llround(static_cast<double>(below) * scale);
    if (static_cast<float>(above) / static_cast<float>(below) != scale) continue;
    for (int64_t n = std::max<int64_t>(size.low(), 0); n <= size.high(); ++n) {
      if (n * above / below != scaled(n, scale, false)) return std::nullopt;
    }
    return floor_div(size * above, below);
  }
  return std::nullopt;
}

// The exact product, plus the half of its last digit by which float32 may round it up. That doubles with each power of
// two that the product passes.
Size by_digits(const Size& size, float scale) {
  int exponent = 0;
  const int64_t digits = std::llround(std::ldexp(std::frexp(scale, &exponent), kDigits));
  Size product = size * digits;
  int64_t added = 0;
  for (int64_t half = 1; half << kDigits <= size.high() * digits; half *= 2) {
    product += at_most(ceil_div(half << kDigits, digits), size) * (half - added);
    added = half;
  }
  return floor_div(product, int64_t{1} << (kDigits - exponent));
}

}  // namespace

Size scaled_size(const Size& size, float scale, bool to_nearest) {
  if (scale == 1) return size;
  const int64_t largest = scaled(size.high(), scale, to_nearest);
  if (size.is_fixed() || largest == 0) return largest;
  if (to_nearest) unsupported("keep_aspect_ratio_policy with a size that varies");
  if (std::max(size.high(), largest) > kLargestWhole) unsupported("scaling a size of up to {}", size.high());
  const std::optional<Size> simple = by_fraction(size, scale);
  return simple ? *simple : by_digits(size, scale);
}

std::optional<float> fixed_ratio(const Size& a, const Size& b) {
  const bool is_fixed = a.is_fixed() && b.is_fixed();
  if (!is_fixed && (b.high() < 1 || a * b.high() != b * a.high())) return std::nullopt;
  return static_cast<float>(a.high()) / static_cast<float>(b.high());
}

}  // namespace tilesmith
