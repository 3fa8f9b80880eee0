#include "inspect/tensor_check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilesmith {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double error_at(const TensorData& actual, const TensorData& expected, int64_t position) {
  const double a = actual.real_at(position);
  const double b = expected.real_at(position);
  if (expected.dtype() != DType::Float32) {  // large integers that differ can be one double
    return actual.integer_at(position) == expected.integer_at(position) ? 0 : std::max(std::abs(a - b), 1.0);
  }
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

double allowed_error(const TensorData& expected, const Tolerance& tolerance) {
  if (expected.dtype() != DType::Float32) return 0;
  float largest = 0;
  for (const float value : expected.values<float>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return tolerance.absolute + tolerance.relative * largest;
}

std::string element_text(const TensorData& tensor, int64_t position) {
  return tensor.dtype() == DType::Float32 ? fmt::format("{:.7g}", tensor.real_at(position))
                                          : fmt::to_string(tensor.integer_at(position));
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

TensorCheck check_tensor(const std::string& name, const TensorData& actual, const TensorData& expected,
                         const Tolerance& tolerance) {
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
