// The passes for quantised models, in the order in which they run. They change no integer, except that a value at a
// tie may go either way after a product.
#pragma once

#include "graph/dataflow.h"

namespace tilesmith {

// quantize(move(dequantize(x))) becomes move(x), for the moves of quantized_forms.h. A view of a tensor that is
// dequantised as a whole becomes a view of its integers.
Dataflow move_integers(const Dataflow& flow);

// Signed activations that the caller never sees become unsigned, which is what x86 multiplies weights by, and what
// turns the zero point after a ReLU into 0. Zero points that are 0 are dropped.
Dataflow unsign_activations(const Dataflow& flow);

// A product of two dequantised or centred operands becomes an exact sum of the integers, and a scale after it. Any
// other product with a dequantised operand joins Dataflow::fallbacks.
Dataflow multiply_integers(const Dataflow& flow);

// The scales, bias and limits between such a sum and its quantisation become one multiply-add.
Dataflow fold_output_scales(const Dataflow& flow);

// Each reader of a dequantised activation gets a conversion of its own, so that memory holds only the integers. It runs
// after the passes that would move conversions away from their readers.
Dataflow widen_in_readers(const Dataflow& flow);

}  // namespace tilesmith
