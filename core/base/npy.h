// NumPy's .npy files.
#pragma once

#include "base/bytes.h"
#include "base/tensor_data.h"

namespace tilesmith {

// Reads either byte order and either memory order. Throws UserError, which does not name the file.
TensorData parse_npy(ByteView file);

// NumPy has no bfloat16, so that is written as float32, which holds it exactly.
Bytes to_npy(const TensorData& tensor);

}  // namespace tilesmith
