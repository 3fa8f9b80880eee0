// Values of one type as another: the bits of the storage types, and whole tensors.
#pragma once

#include "base/tensor_data.h"

namespace tilesmith {

// Rounds once, with halves going to even. What is too large becomes an infinity, or NaN in a type that has none.
uint16_t to_storage_bits(DType storage, double value);
float from_storage_bits(DType storage, uint16_t bits);

// From any float type to any other.
TensorData converted_floats(const TensorData& tensor, DType dtype);

// What a user's tensor is taken for where `dtype` is expected. A float of any width is rounded to a float type. An
// int16, uint16, uint32 or uint64 becomes an integer type that holds all its values, and any integer a 4-bit type that
// does. The rest stay as they are.
TensorData fitted(const TensorData& tensor, DType dtype);

}  // namespace tilesmith
