// What a reducer does with two values. The order in which a schedule visits the terms must not show, so on floats Min
// and Max differ from the operations of those names: a NaN on either side wins, and -0 is less than +0.
#pragma once

#include "compute/op.h"

namespace tilesmith {

Scalar combine(Op reducer, DType dtype, Scalar a, Scalar b);

}  // namespace tilesmith
