// What the tests of the importer share.
#pragma once

#include <gmock/gmock.h>
#include <onnx/onnx_pb.h>

#include <map>
#include <string>
#include <vector>

#include "support/models.h"

namespace tilesmith::testing {

// The exit status, then the message.
inline std::string refusal(const ModelBuilder& model, const ImportOptions& options = {}) {
  try {
    model.import(options).require_complete();
  } catch (const UserError& error) {
    return std::to_string(static_cast<int>(error.kind())) + " " + error.what();
  }
  return "0";
}

inline auto has_status(int status, const std::string& part) {
  return ::testing::AllOf(::testing::StartsWith(std::to_string(status) + " "), ::testing::HasSubstr(part));
}

inline onnx::GraphProto& graph_of(ModelBuilder& model) { return *model.proto().mutable_graph(); }

inline std::string scalar(ModelBuilder& model, int64_t value) { return model.constant(integers({value}).reshaped({})); }

inline TensorData flags(const std::vector<uint8_t>& values) {
  return TensorData::of(DType::Bool, {std::ssize(values)}, values);
}

inline void add_with_graphs(ModelBuilder& model, const std::string& op, const std::vector<std::string>& inputs,
                            const std::string& output, const std::map<std::string, ModelBuilder*>& graphs) {
  model.node(op, inputs, {output}, {});
  for (const auto& [name, graph] : graphs) {
    onnx::AttributeProto& attribute = *graph_of(model).mutable_node()->rbegin()->add_attribute();
    attribute.set_name(name);
    attribute.set_type(onnx::AttributeProto::GRAPH);
    *attribute.mutable_g() = graph_of(*graph);
  }
}

}  // namespace tilesmith::testing
