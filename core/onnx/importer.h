// Walks a parsed model and lowers each node.
#pragma once

#include <string>
#include <vector>

#include "onnx/import.h"
#include "onnx/inputs.h"
#include "onnx/stored_tensor.h"

namespace onnx {
class ModelProto;
}

namespace tilesmith {

struct ImportJob {
  const onnx::ModelProto& proto;
  const TensorSource& source;
  const ImportOptions& options;
  const ImportProgress& progress;
};

// One walk over the model.
struct ImportAttempt {
  ImportedModel model;  // with no name, path, variables or cases yet
  // With any, the model is of no use: it must be imported again with these inputs' values as constants.
  std::vector<std::string> inputs_to_fix;
  // Likewise if the walk ended at a condition on sizes that holds in some runs only.
  std::optional<Size> undecided;
  std::string place;  // what asked: "the If node 'pick'"
};

// For the runs that meet the `assumed` conditions. Throws UserError, which does not name the model.
ImportAttempt attempt_import(const ImportJob& job, const BoundInputs& inputs, std::vector<Size> assumed);

}  // namespace tilesmith
