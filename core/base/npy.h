// NumPy's .npy files.
#pragma once

#include "base/bytes.h"
#include "base/tensor_data.h"

namespace tilesmith {

// Reads either byte order and either memory order. Throws UserError, which does not name the file.
TensorData parse_npy(ByteView file);

// NumPy lacks some types. Bfloat16 and float8 are written as float32, and 4-bit integers as bytes: all exactly.
Bytes to_npy(const TensorData& tensor);

}  // namespace tilesmith
