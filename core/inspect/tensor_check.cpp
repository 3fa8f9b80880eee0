#include "inspect/tensor_check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/conversion.h"

namespace tilesmith {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double error_at(const TensorData& actual, const TensorData& expected, int64_t position) {
  const double a = actual.real_at(position);
  const double b = expected.real_at(position);
  if (!is_float(expected.dtype())) {  // large integers that differ can be one double
    return actual.integer_at(position) == expected.integer_at(position) ? 0 : std::max(std::abs(a - b), 1.0);
  }
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

double allowed_error(const TensorData& expected, const Tolerance& tolerance) {
  const DType dtype = expected.dtype();
  if (!is_float(dtype)) return 0;
  double largest = 0;
  for (int64_t i = 0, size = expected.size(); i < size; ++i) {
    if (const double value = expected.real_at(i); std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const double step = is_storage_float(dtype) ? std::ldexp(1, -traits_of(dtype).fraction_bits) : 0;
  return tolerance.absolute + (tolerance.relative + step) * largest;
}

std::string element_text(const TensorData& tensor, int64_t position) {
  if (is_float(tensor.dtype())) return fmt::format("{:.7g}", tensor.real_at(position));
  const int64_t value = tensor.integer_at(position);
  return is_unsigned_integer(tensor.dtype()) ? fmt::to_string(static_cast<uint64_t>(value)) : fmt::to_string(value);
}

Shape indices_of(int64_t position, Shape shape) {
  for (size_t d = shape.size(); d-- > 0;) {
    const int64_t size = shape[d];
    shape[d] = position % size;
    position /= size;
  }
  return shape;
}

}  // namespace

TensorCheck check_tensor(const std::string& name, const TensorData& actual, const TensorData& reference,
                         const Tolerance& tolerance) {
  const TensorData expected = fitted(reference, actual.dtype());
  TensorCheck result{name, 0, allowed_error(expected, tolerance), {}};
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    result.error = kInfinity;
    result.fault = fmt::format("it is {} {}, expected {} {}", to_string(actual.dtype()), shape_text(actual.shape()),
                               to_string(expected.dtype()), shape_text(expected.shape()));
    return result;
  }
  int64_t wrong = 0;
  int64_t worst = 0;
  const int64_t size = expected.size();
  for (int64_t position = 0; position < size; ++position) {
    const double error = error_at(actual, expected, position);
    if (error > result.allowed) ++wrong;
    if (error > result.error) {
      result.error = error;
      worst = position;
    }
  }
  if (wrong > 0) {
    result.fault = fmt::format("{} of {} elements differ, most at [{}]: {}, expected {}", wrong, size,
                               fmt::join(indices_of(worst, expected.shape()), ", "), element_text(actual, worst),
                               element_text(expected, worst));
  }
  return result;
}

}  // namespace tilesmith
