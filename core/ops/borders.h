// Padding by amounts that may vary between runs.
#pragma once

#include <functional>

#include "ops/operator.h"

namespace tilesmith {

// A tensor of `shape` in which an operand starts at `before`, which is never negative. No stage can shift its loads by
// a size that varies, so `pad` makes a larger tensor with the most that each shift can be, and this is a view of that.
Array shifted_by(OpContext& op, const Dims& shape, const Dims& before,
                 const std::function<Array(const Dims& shape, const Shape& before)>& pad);

// `x` with zeros after its end along `axis`, up to `length`. It is `x` itself if it has that length.
Array lengthened(OpContext& op, const Array& x, int axis, const Size& length);

}  // namespace tilesmith
