// A product that takes three terms with two multiplications, as schedule/algorithms.h makes it:
//
//   sum(k) (A[i, k] + B1[k, j]) * (A[i, n + k] + B0[k, j]) + A[i, 2 n + k] * B2[k, j]
#pragma once

#include <array>
#include <optional>

#include "compute/dag.h"

namespace tilesmith {

struct PairedProduct {
  static constexpr int kTerms = 3;

  std::array<Expr, 2> addends;  // the pair's product, and the third term's
  Expr input, weights;          // the third term's loads
};

std::optional<PairedProduct> match_paired_product(const Stage& stage);

}  // namespace tilesmith
