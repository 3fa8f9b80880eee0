// The parts that every attention operator has.
#pragma once

#include "ops/formulas.h"
#include "ops/operator.h"

namespace tilesmith {

// From batch x sequence x all the heads side by side to batch x heads x sequence x size, and back.
Array separate_heads(OpContext& op, const Array& x, int64_t heads);
Array joined_heads(OpContext& op, const Array& y);

// Neighbouring query heads share a key head. They get an axis of their own, so that the keys are not copied: scores are
// batch x key heads x heads in the group x queries x keys. The other tensors here are batch x heads x sequence x size.
Array grouped_scores(OpContext& op, const Array& q, const Array& k, const Array& v);
Array weighted_values(OpContext& op, const Array& weights, const Array& v);
Dims ungrouped(const Dims& shape);
// The element of `x` that broadcasts to a score, as if the heads had one dimension. The key is never broadcast.
Indices ungrouped_entry(const Array& x, const Array& scores, const Indices& at);

Array soft_capped(OpContext& op, const Array& scores);  // by the attribute softcap

// Positions are compared in 32 bits, which fill as many lanes as the scores do.
inline Expr sequence_position(const Affine& value, const Size& offset = 0) {
  return cast(DType::Int32, formula::offset_value(value, offset));
}

}  // namespace tilesmith
