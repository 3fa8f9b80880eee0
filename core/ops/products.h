// The sums of Conv and MatMul, for the operators that build on them. Operands have one type, which the sum has too.
#pragma once

#include "ops/operator.h"

namespace tilesmith {

// Reads the window and the groups from the node's attributes, and pads with zero.
Array convolved(OpContext& op, const Array& image, const Array& weights);

// Adds a value for each filter of a convolution.
Array with_filter_bias(OpContext& op, const Array& sums, const Array& bias);

// A matrix, or a batch of them, in its last two dimensions.
struct Matrices {
  Array array;
  bool transposed = false;
};

Array matrix_product(OpContext& op, const Matrices& a, const Matrices& b);

// As NumPy's matmul, which takes vectors too.
Array matmul_product(OpContext& op, const Array& a, const Array& b);

}  // namespace tilesmith
