// Cuts a parsed model down to what ImportOptions::start_at and stop_at name. The importer and other runtimes then read
// the same graph.
#pragma once

#include "onnx/cases.h"

namespace tilesmith {

struct CutBindings {
  ImportOptions options;  // for the model that is left
  std::vector<std::string> warnings;
  std::vector<UnboundSize> open_before;  // the sizes that the starts' shapes wait for
};

// A start has the type and shape that the graph before it gives, or else those that the file declares, or else those of
// the options. Throws UserError, which does not name the model.
CutBindings cut_model(onnx::ModelProto& proto, const TensorSource& source, const ImportOptions& options,
                      const ImportProgress& progress);

// Cuts it if the options say so, and imports what is left.
ImportedModel import_part(onnx::ModelProto& proto, const TensorSource& source, const ImportOptions& options,
                          const ImportProgress& progress);

}  // namespace tilesmith
