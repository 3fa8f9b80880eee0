// The instructions that multiply a few adjacent narrow elements and add them to one 32-bit lane. All are exact on
// integers, so vpmaddubsw, which saturates, is not among them.
#pragma once

#include <span>
#include <string_view>

#include "base/dtype.h"
#include "target/target.h"

namespace tilesmith {

enum class DotInstruction { Vpdpbusd, Vpdpwssd, Vpmaddwd, Vdpbf16ps, Usdot, Sdot, Udot, Bfdot };

struct DotProduct {
  DotInstruction instruction;
  std::string_view name;  // as in assembly
  Isa isa;
  CpuFeatures needs;
  DType first, second;  // what it multiplies
  int steps;            // the products in each lane
  int instructions;     // 2 where the sum needs an addition of its own
};

// The best first.
std::span<const DotProduct> dot_products();

// Whether every value of `stored` is one of `operand`.
bool fits_operand(DType stored, DType operand);

// The target's best for operands of these types in either order, which may have to be widened for it. With `steps`,
// only one that takes so many. Null if there is none.
const DotProduct* best_dot_product(const Target& target, DType a, DType b, int steps = 0);

}  // namespace tilesmith
