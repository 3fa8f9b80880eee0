// The inputs of a trial, which the tuner and a runner each make from a seed, and the comparison of its outputs.
#pragma once

#include <span>
#include <string>

#include "runner/messages.h"

namespace tilesmith {

// Random floats are odd multiples of scale / 16 below the scale. Sums of their products are exact in any order, so a
// comparison or a rounding after a sum gives the same under every schedule. Other types are as in random_tensor(),
// but integers with a scale above 1 take their whole range.
void fill_argument(const message::TrialArgument& argument, std::span<std::byte> into);

// How far a float may be from its expected value: 1e-5 + (1e-3 + rounding) x the largest finite magnitude in `floats`.
// An integer may be `rounding` away.
double tolerance_for(DType dtype, ByteView floats, float rounding);

// The first element that differs, in words, or nothing. A NaN matches any other, but poison
// matches only poison. `first` is the number of the first element.
std::string first_difference(DType dtype, ByteView actual, ByteView expected, double tolerance, int64_t first = 0);

// How many of `floats` are not poison.
int64_t written_floats(DType dtype, ByteView floats);

}  // namespace tilesmith
