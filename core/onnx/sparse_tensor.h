// A sparse tensor of an ONNX file, read as a dense one.
#pragma once

#include "onnx/stored_tensor.h"

namespace onnx {
class SparseTensorProto;
}

namespace tilesmith {

// Checks its indices now. Throws UserError, which does not name the model.
StoredTensor stored_sparse_tensor(const onnx::SparseTensorProto& proto, const TensorSource& source);

}  // namespace tilesmith
