// What an ONNX file says of itself.
#pragma once

#include "graph/model.h"

namespace onnx {
class ModelProto;
}

namespace tilesmith {

// Fills `opsets` and `properties`.
void add_file_facts(const onnx::ModelProto& proto, ImportedModel& model);

}  // namespace tilesmith
