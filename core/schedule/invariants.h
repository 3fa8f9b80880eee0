// What a reduction computes once for each result, and not in each term. Lowering and the rules must agree on it.
#pragma once

#include <vector>

#include "compute/dag.h"

namespace tilesmith {

// The operands of the body's last operation that are formulas, and the same in every term. A product has none, since
// its tile has no registers to spare.
std::vector<Expr> invariant_parts(const Stage& stage);

// The body, with a literal in the place of each of those.
Expr repeated_work(const Stage& stage);

// Whether a tensor is a table that the stage multiplies by. Its entries become literals where their loops are unrolled.
bool holds_coefficients(const Tensor& tensor, const Stage& stage);

}  // namespace tilesmith
