// NumPy's .npy files.
#pragma once

#include "base/bytes.h"
#include "base/tensor_data.h"

namespace tilesmith {

// Reads either byte order and either memory order. float16 and float64 become Float32, and the integer types that
// kernels lack become the next wider one. Throws UserError, which does not name the file.
TensorData parse_npy(ByteView file);

Bytes to_npy(const TensorData& tensor);

}  // namespace tilesmith
