// Sizes and the float32 scales between them.
#pragma once

#include <optional>

#include "base/size.h"

namespace tilesmith {

// size * scale in float32, rounded down or to the nearest. A size that varies gets a formula that gives just that.
Size scaled_size(const Size& size, float scale, bool to_nearest);

// a / b in float32, if it is the same in every run. `b` is positive.
std::optional<float> fixed_ratio(const Size& a, const Size& b);

}  // namespace tilesmith
