// The products that a dot instruction can take: two narrow elements, each cast once to the type of the sum.
//
//   sum(k) int32(A[i, k]) * int32(B[k, j])        of integers with up to 16 bits
//   sum(k) float32(A[i, k]) * float32(B[k, j])    of bfloat16
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compute/dag.h"

namespace tilesmith {

using NarrowOperands = std::array<Expr, 2>;  // loads, at affine indices

std::optional<NarrowOperands> narrow_operands(const Stage& stage);

// The lanes of a vector that holds so many floats. There are more where all of a stage's values are narrow integers.
int64_t lanes_for(const Stage& stage, int floats);

// One operand of a product, summed over the reduction in int32. A zero point of the other is a multiple of this.
struct OperandSum {
  Stage stage;            // has an axis for each of the product's that the operand moves along; its tensor is left open
  Dims shape;             // of what it fills
  std::vector<Index> at;  // the element that belongs to a point of the product
  std::vector<Affine> own;  // each of the product's axes in terms of the stage's
};

OperandSum operand_sum(const Stage& product, const Expr& load);

}  // namespace tilesmith
