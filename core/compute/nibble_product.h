// A product of 8-bit activations and 4-bit weights in blocks, both packed into words. Only the blocks are an axis:
//
//   sum(b) float32(dot_nibbles(... dot_nibbles(start, A[i, b, 0], W[b, 0, j]) ...)) * (a[i, b] * w[b, j])
#pragma once

#include <optional>

#include "compute/dag.h"

namespace tilesmith {

struct NibbleProduct {
  Expr bytes, nibbles;  // the first load of the activations, and of the weights
  int dots = 0;         // in a term; two of them share each word of weights
};

std::optional<NibbleProduct> match_nibble_product(const Stage& stage);

}  // namespace tilesmith
