// Chooses the padding of regions, and the prefetches of tensors that are not packed. Only a departure from what a
// schedule means when it says nothing shows in the steps.
#pragma once

#include "search/sketch.h"

namespace tilesmith {

// The step, with its padding chosen.
step::ComputeAt choose_padding(Sketch& sketch, step::ComputeAt step);

// Once every stage's loops are arranged.
void choose_direct_prefetches(Sketch& sketch, StageId stage);

}  // namespace tilesmith
