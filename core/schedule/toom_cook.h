// The matrices of Winograd's algorithm along one window:
//
//   divisor * result = output * ((weights * taps) . (input * values))
#pragma once

#include <cstdint>
#include <vector>

namespace tilesmith {

struct Transforms {
  std::vector<double> input, weights, output;  // row-major
  int64_t divisor = 1;
};

// Its fractions are in `weights`, which are transformed ahead of time.
Transforms toom_cook(int64_t outputs, int64_t taps);

// Each step of the stride has its own values, taps and points. With a stride of 1 it is toom_cook().
Transforms strided_toom_cook(int64_t outputs, int64_t taps, int64_t stride);

// With whole numbers only. The denominators have moved to `output`, whose sums are the widest.
Transforms whole_toom_cook(int64_t outputs, int64_t taps);

// The most that a matrix can multiply the largest of its operands by.
double largest_gain(const std::vector<double>& matrix, int64_t columns);

}  // namespace tilesmith
