#include "base/shape.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace tilesmith {
namespace {

std::vector<int> identity_order(size_t rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", shape_text(shape));
    if (__builtin_mul_overflow(count, size, &count)) fail("the size of the shape {} overflows", shape_text(shape));
  }
  return count;
}

Strides row_major_strides(const Shape& shape) { return dense_strides(shape, identity_order(shape.size())); }

Strides dense_strides(const Shape& shape, const std::vector<int>& order) {
  check(order.size() == shape.size(), "an order names every dimension");
  Strides strides(shape.size());
  int64_t stride = 1;
  for (auto dimension = order.rbegin(); dimension != order.rend(); ++dimension) {
    strides.at(*dimension) = stride;
    if (__builtin_mul_overflow(stride, std::max<int64_t>(shape[*dimension], 1), &stride)) {
      fail("the size of the shape {} overflows", shape_text(shape));
    }
  }
  return strides;
}

std::vector<int> memory_order(const Strides& strides) {
  std::vector<int> order = identity_order(strides.size());
  std::ranges::stable_sort(order, [&](int a, int b) { return strides[a] > strides[b]; });
  return order;
}

int64_t element_span(const Shape& shape, const Strides& strides) {
  if (element_count(shape) == 0) return 0;
  int64_t span = 1;
  for (size_t d = 0; d < shape.size(); ++d) span += (shape[d] - 1) * strides[d];
  return span;
}

std::string shape_text(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

}  // namespace tilesmith
