// The parts that every attention operator has.
#pragma once

#include "ops/operator.h"

namespace tilesmith {

// From batch x sequence x all the heads side by side to batch x heads x sequence x size, and back.
Array separate_heads(OpContext& op, const Array& x, int64_t heads);
Array joined_heads(OpContext& op, const Array& y);

// Positions are compared in 32 bits, which fill as many lanes as the scores do.
inline Expr sequence_position(const Affine& value) { return cast(DType::Int32, axis_value(value)); }

}  // namespace tilesmith
