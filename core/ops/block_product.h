// A product with 4-bit weights whose activations are rounded to 8 bits, a block at a time, so that each block is a sum
// of integers. compute/nibble_product.h shows its stage.
#pragma once

#include <optional>

#include "ops/operator.h"

namespace tilesmith {

struct BlockWeights {
  Array packed;                      // a constant: columns x blocks x bytes, with the earlier value in the low half
  Array scales;                      // blocks x columns
  std::optional<Array> zero_points;  // likewise, as float32; without them, 8
};

// The last dimension of `a` may end inside the last block.
Array block_product(OpContext& op, const Array& a, const BlockWeights& weights);

}  // namespace tilesmith
