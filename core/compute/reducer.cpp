#include "compute/reducer.h"

#include <array>
#include <cmath>

namespace tilesmith {

Scalar combine(Op reducer, DType dtype, Scalar a, Scalar b) {
  if (is_float(dtype) && (reducer == Op::Min || reducer == Op::Max)) {
    const double x = to_double(dtype, a);
    const double y = to_double(dtype, b);
    if (std::isnan(y) || (x == y && std::signbit(y) == (reducer == Op::Min))) return b;
  }
  apply_op(reducer, dtype, dtype, std::array<const Scalar*, 2>{&a, &b}, {&a, 1});
  return a;
}

}  // namespace tilesmith
