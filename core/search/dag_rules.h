// The rules that change the DAG, in the order in which they run.
#pragma once

#include "search/sketch.h"

namespace tilesmith {

// Joins element-wise stages to their neighbours wherever that repeats no work. It takes no decisions.
void merge_elementwise(Sketch& sketch);

// Inlines padding and other cheap stages into readers that then repeat them.
void inline_cheap_stages(Sketch& sketch);

// Decides which convolutions use Winograd, and with what tile.
void choose_algorithms(Sketch& sketch);

// Gives each product of narrow operands the form that the target's dot instruction needs. It takes no decisions.
void prepare_dot_products(Sketch& sketch);

// Splits a long reduction that has too few results to occupy the threads and the vector units.
void split_reductions(Sketch& sketch);

}  // namespace tilesmith
