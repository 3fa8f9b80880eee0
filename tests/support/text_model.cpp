#include "support/text_model.h"

#include <onnx/defs/parser.h>

#include "base/error.h"

namespace tilesmith::testing {

Bytes text_model(const std::string& graph, int opset) {
  const std::string text = fmt::format("<ir_version: 8, opset_import: [\"\" : {}]> model {}", opset, graph);
  onnx::ModelProto model;
  const onnx::Common::Status status = onnx::OnnxParser::Parse(model, text.c_str());
  check(status.IsOK(), status.ErrorMessage());
  for (onnx::NodeProto& node : *model.mutable_graph()->mutable_node()) {
    for (std::string& input : *node.mutable_input()) input = input == "none" ? "" : input;
  }
  const std::string bytes = model.SerializeAsString();
  return to_bytes(std::as_bytes(std::span(bytes)));
}

}  // namespace tilesmith::testing
