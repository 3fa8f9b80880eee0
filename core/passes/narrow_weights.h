// Keeps float16, bfloat16 and dequantised weights as narrow as the model stores them.
#pragma once

#include "graph/dataflow.h"

namespace tilesmith {

// A float32 product or a lookup reads the narrow weights itself, and widens them in registers. Anything else that
// reads them gets a float32 constant.
Dataflow inline_widenings(const Dataflow& flow);

// Every reader gets a float32 constant.
Dataflow fold_widenings(const Dataflow& flow);

}  // namespace tilesmith
