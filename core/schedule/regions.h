// The memory that a ComputeAt step gives a producer.
#pragma once

#include "schedule/state.h"

namespace tilesmith {

// The shape of what the stage would fill in one iteration, or why the step would be refused.
Result<Shape> region_shape(const State& state, const step::ComputeAt& step);

// The dimensions lie in the order of the tensor's own.
Strides region_strides(const Tensor& tensor, const Shape& shape, const RowPadding& padding);

// No gaps at all.
inline constexpr RowPadding kDenseRows{false, 0};

}  // namespace tilesmith
