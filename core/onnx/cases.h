// Imports a model once for each part of its sizes that needs a dataflow of its own: see ImportedModel::cases.
#pragma once

#include "onnx/importer.h"

namespace tilesmith {

// The widest cases are kept, and the sizes of any others are refused.
constexpr int kMostCases = 32;

// Throws UserError, which does not name the model. The result has no name or path yet.
ImportedModel import_model(const onnx::ModelProto& proto, const TensorSource& source, ImportOptions options,
                           const ImportProgress& progress);

}  // namespace tilesmith
