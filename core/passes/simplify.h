// The passes that rewrite a dataflow. Each keeps the outputs, apart from rounding, and rounds as the model does
// wherever sensitivity.h finds a stake in it.
#pragma once

#include "graph/dataflow.h"

namespace tilesmith {

// What reads a reshape that would need a copy gets the axes of the reshape's source instead, unless it is a product.
// PyTorch writes a group norm with such a reshape.
Dataflow split_axes(const Dataflow& flow);

// The next two serve decoders. They leave a model of fixed sizes alone, since its tuned tasks must keep their keys.
//
// As split_axes, for a reshape that merges a broadcast, and for products too. So the heads of attention read the keys
// and values that they share where those lie, and a cache is not copied in each step.
Dataflow read_repeats_in_place(const Dataflow& flow);

// A concatenation of equal parts along the last axis, which would have to copy one, and which only element-wise tensors
// read, becomes a choice between the parts that can join those readers. A rotary embedding is then one task.
Dataflow select_parts(const Dataflow& flow);

// relu(transpose(x)) becomes transpose(relu(x)), so that it can join whatever computes x. Likewise for reshapes.
Dataflow sink_views(const Dataflow& flow);

// Constant scales after a convolution or matrix product go into its weights, and constant shifts add up to one bias.
// That is all that a batch norm is.
Dataflow fold_into_weights(const Dataflow& flow);

// (a * s) b becomes (a b) * s, where the scale is an epilogue and not a pass over memory. Attention has this.
Dataflow hoist_scales(const Dataflow& flow);

// An average pool goes before the pointwise convolution that it follows, which then has fewer pixels to compute.
Dataflow pool_first(const Dataflow& flow);

// Products of one input with several constant matrices, such as attention's Q, K and V, become slices of one.
Dataflow merge_products(const Dataflow& flow);

// Many divisions by one value become multiplications, where the reciprocal is sure to be in range.
Dataflow use_reciprocals(const Dataflow& flow);

// The opposite, for pools: they multiply their sum by one over the count, and this makes them divide where that shows.
Dataflow divide_averages(const Dataflow& flow);

// A mean that is subtracted from its own source is taken of the differences from one value, so that a flat row gives 0.
// It is for accuracy, and so it runs even where nothing is fused.
Dataflow pivot_means(Dataflow flow);

// concat(a, b, c) after concat(a, b) becomes concat(concat(a, b), c), so that a and b need only one place in memory.
// Likewise, slices that come back together in a concatenation become their source.
Dataflow nest_concats(const Dataflow& flow);

}  // namespace tilesmith
