// Walks a parsed model and lowers each node.
#pragma once

#include "onnx/import.h"
#include "onnx/stored_tensor.h"

namespace onnx {
class ModelProto;
}

namespace tilesmith {

// Throws UserError, which does not name the model. The result has no name or path yet.
ImportedModel import_model(const onnx::ModelProto& proto, const TensorSource& source, ImportOptions options,
                           const ImportProgress& progress);

}  // namespace tilesmith
