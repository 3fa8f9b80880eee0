// How a model's nodes, subgraphs and functions refer to each other. Faults throw UserError.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tilesmith {

using NodeList = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

bool is_onnx_domain(const std::string& domain);

// Its inputs, and whatever its subgraphs name but do not define.
std::vector<std::string_view> names_read(const onnx::NodeProto& node);

// Fails past the limits on nesting and on nodes.
void check_inlining(int depth, int64_t nodes);

// Each node after those that it reads, and otherwise as they are listed.
std::vector<const onnx::NodeProto*> in_running_order(const NodeList& nodes);

// The functions that a model defines for itself.
class Functions {
 public:
  struct Function {
    const onnx::FunctionProto* proto;
    std::vector<onnx::AttributeProto> defaults;
  };

  // Checks the limits on nodes and nesting.
  explicit Functions(const onnx::ModelProto& model);

  const Function* called_by(const onnx::NodeProto& node) const;

 private:
  std::map<std::vector<std::string>, Function> functions_;  // by domain, name and overload
};

}  // namespace tilesmith
