// Rotary position embedding: pairs of a head's values turn by angles that depend on their token's position.
#pragma once

#include <functional>

#include "ops/operator.h"

namespace tilesmith {

struct Rotation {
  Array cosines, sines;
  int64_t pairs = 0;         // values after these stay as they are
  bool interleaved = false;  // a pair is two neighbours, and not one value from each half
  // The entry of `cosines` or `sines` for a place in batch x heads x sequence x pairs.
  std::function<Expr(const Array& factors, const Indices& at)> factor;
};

// `x` is batch x heads x sequence x size.
Array rotated(OpContext& op, const Array& x, const Rotation& rotation);

}  // namespace tilesmith
