// Trades digits for speed, which only the user can ask for.
#pragma once

#include "graph/dataflow.h"

namespace tilesmith {

// Convolutions and matrix products read both operands rounded to `precision`, and still sum in float32. Left as they
// are: depthwise and other short sums, which a dot product cannot help, quantised weights, and what must stay exact.
Dataflow round_products(const Dataflow& flow, DType precision);

}  // namespace tilesmith
