// Models in ONNX's text format, which is the readable way to write one with subgraphs. Link test_models.
#pragma once

#include <string>

#include "base/bytes.h"

namespace tilesmith::testing {

// `graph` starts at its inputs: "(float[2] x) => (float[2] y) { y = Relu(x) }". An input named `none` is omitted.
Bytes text_model(const std::string& graph, int opset = 17);

}  // namespace tilesmith::testing
