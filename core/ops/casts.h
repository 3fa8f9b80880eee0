// Tensors converted between element types.
#pragma once

#include "graph/builder.h"

namespace tilesmith {

// `x` itself if it has the type already.
Array cast_array(FlowBuilder& builder, const Array& x, DType dtype);

// To a float type. What is too large for it becomes its largest number, and a NaN stays one.
Array saturating_cast(FlowBuilder& builder, const Array& x, DType dtype);

// The type in which a function of floats is computed for elements of `dtype`.
DType float_type_for(DType dtype);

// Of any float type.
double largest_finite(DType dtype);

}  // namespace tilesmith
