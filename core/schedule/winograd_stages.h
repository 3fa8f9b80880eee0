// The stages that take the place of a convolution under Winograd's algorithm.
#pragma once

#include <array>
#include <vector>

#include "schedule/winograd.h"

namespace tilesmith {

// `factors` are the loads of the input and of the weights. `tile` has the outputs along each of `windows`.
// The `sliding` windows are not transformed.
void add_winograd_stages(State& state, StageId stage, const std::array<Expr, 2>& factors, std::vector<Window> windows,
                         std::vector<int64_t> tile, std::vector<Window> sliding);

}  // namespace tilesmith
