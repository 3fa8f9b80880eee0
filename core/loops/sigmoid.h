// 1 / (exp(-x) + 1) in float32, with a quarter fewer instructions than its parts take.
#pragma once

#include "loops/phase_builder.h"

namespace tilesmith {

// The -x of such an expression, or empty.
Expr sigmoid_exponent(const Expr& expr);

ir::Register lower_sigmoid(PhaseBuilder& builder, ir::Register exponent);

}  // namespace tilesmith
