// Indices that ONNX calls an error when they are out of range.
#pragma once

#include "ops/operator.h"

namespace tilesmith {

// `indices` holds int32 or int64. Constant ones outside low..high fail now, and others give each such run a
// status. An operator that another one calls may rely on clamping, so there the run reports nothing.
void require_indices(OpContext& op, const Array& indices, const Size& low, const Size& high);
// The same for indices from 0 to count - 1.
void require_positions(OpContext& op, const Array& positions, const Size& count);

}  // namespace tilesmith
