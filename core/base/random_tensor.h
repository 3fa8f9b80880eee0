// Seeded stand-ins for tensors whose values nobody gave.
#pragma once

#include "base/tensor_data.h"

namespace tilesmith {

// Floats are uniform in [-1, 1), bytes take any value, and the rest are 0 or 1, which suits masks and indices alike.
// One seed gives one tensor on every machine.
TensorData random_tensor(DType dtype, const Shape& shape, uint64_t seed);

}  // namespace tilesmith
