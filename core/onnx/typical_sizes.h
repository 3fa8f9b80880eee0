// The values of each varying size that tuning weighs.
#pragma once

#include <vector>

#include "onnx/inputs.h"

namespace tilesmith {

// For each variable, ascending: those of --typical, or else up to three that spread geometrically over its range.
// Throws UserError, as a usage error.
std::vector<std::vector<int64_t>> typical_sizes(const BoundInputs& inputs, const ImportOptions& options);

}  // namespace tilesmith
