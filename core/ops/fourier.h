// The fast Fourier transform, as one batched product for each factor of the length.
#pragma once

#include <array>

#include "ops/operator.h"

namespace tilesmith {

constexpr int64_t kLongestTransform = int64_t{1} << 19;

// The cosine and sine of step / length turns, exact at each quarter.
std::array<double, 2> unit_root(int64_t step, int64_t length);

// `x` is parts x length x signals, with one part if it is real and otherwise two. Gives length x 2 x signals, and does
// not divide an inverse by the length.
Array fast_fourier(OpContext& op, const Array& x, bool inverse);

}  // namespace tilesmith
