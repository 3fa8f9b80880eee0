// A float32 product may pack narrow weights twice. The first pack is made ahead of time and stays narrow. The second,
// at a loop, holds them widened, so that all the rows inside that loop share one widening.
#pragma once

#include "schedule/state.h"

namespace tilesmith {

// The factor of the stage's product that a second pack of `tensor` would hold. Empty if there can be no such pack.
Expr factor_to_widen(const State& state, StageId stage, TensorId tensor);

// What one of the state's packs holds, if it is such a second one. Otherwise empty.
Expr widened_by(const State& state, const step::Pack& pack);

// A stage has at most one. Null if it has none.
const step::Pack* widening_pack(const State& state, StageId stage);

bool changes_along(const Expr& expr, int axis);

}  // namespace tilesmith
