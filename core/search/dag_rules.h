// The rules that change the DAG, in the order in which they run.
#pragma once

#include "search/sketch.h"

namespace tilesmith {

// Joins element-wise stages to their neighbours wherever that repeats no work. It takes no decisions.
void merge_elementwise(Sketch& sketch);

// Inlines padding and other cheap stages into readers that then repeat them.
void inline_cheap_stages(Sketch& sketch);

// Decides how each product and convolution is computed: see schedule/algorithms.h.
void choose_algorithms(Sketch& sketch);
// The part of that which gives a convolution a tile of Winograd's. Returns whether it did.
bool choose_winograd(Sketch& sketch, StageId stage);

// Gives each product of narrow operands the form that the target's dot instruction needs. It takes no decisions.
void prepare_dot_products(Sketch& sketch);

// Splits a long reduction that has too few results to occupy the threads and the vector units.
void split_reductions(Sketch& sketch);

}  // namespace tilesmith
