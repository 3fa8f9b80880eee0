// Shapes, strides and the integer arithmetic around them. Strides count elements.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilesmith {

using Shape = std::vector<int64_t>;
using Strides = std::vector<int64_t>;

// Throws UserError if a size is negative or the product overflows.
int64_t element_count(const Shape& shape);

Strides row_major_strides(const Shape& shape);

// Dense strides whose dimensions lie in memory in `order`, outermost first: {0, 2, 3, 1} is channels-last.
Strides dense_strides(const Shape& shape, const std::vector<int>& order);

// The dimensions from the largest stride to the smallest. Ties keep their order.
std::vector<int> memory_order(const Strides& strides);

// The number of elements from a view's first to its last. Strides are never negative.
int64_t element_span(const Shape& shape, const Strides& strides);

std::string shape_text(const Shape& shape);  // "1x3x224x224", or "scalar"

// The divisor is positive.
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace tilesmith
