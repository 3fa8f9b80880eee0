#include "ops/borders.h"

namespace tilesmith {

Array shifted_by(OpContext& op, const Dims& shape, const Dims& before,
                 const std::function<Array(const Dims& shape, const Shape& before)>& pad) {
  Dims larger = shape;
  for (size_t d = 0; d < shape.size(); ++d) larger[d] += before[d].high() - before[d].low();
  Array result = pad(larger, bound_shape(before));
  for (int d = 0; d < result.rank(); ++d) {
    if (!before[d].is_fixed()) result = op.slice(result, d, before[d].high() - before[d], shape[d]);
  }
  return result;
}

Array lengthened(OpContext& op, const Array& x, int axis, const Size& length) {
  if (x.shape[axis] == length) return x;
  Dims shape = x.shape;
  shape[axis] = length;
  return op.compute("pad", shape, [&](Stage& stage, const Indices& at) { return x.padded(stage, at, 0); });
}

}  // namespace tilesmith
