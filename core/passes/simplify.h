// The passes that rewrite a dataflow. Each keeps the outputs, apart from rounding.
#pragma once

#include "graph/dataflow.h"

namespace tilesmith {

// relu(transpose(x)) becomes transpose(relu(x)), so that it can join whatever computes x. Likewise for reshapes.
Dataflow sink_views(const Dataflow& flow);

// Constant scales after a convolution or matrix product go into its weights, and constant shifts add up to one bias.
// That is all that a batch norm is.
Dataflow fold_into_weights(const Dataflow& flow);

// (a * s) b becomes (a b) * s, where the scale is an epilogue and not a pass over memory. Attention has this.
Dataflow hoist_scales(const Dataflow& flow);

// Products of one input with several constant matrices, such as attention's Q, K and V, become slices of one.
Dataflow merge_products(const Dataflow& flow);

// Many divisions by one value become multiplications, unless the result is later rounded or compared.
Dataflow use_reciprocals(const Dataflow& flow);

// concat(a, b, c) after concat(a, b) becomes concat(concat(a, b), c), so that a and b need only one place in memory.
Dataflow nest_concats(const Dataflow& flow);

}  // namespace tilesmith
