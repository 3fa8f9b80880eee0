// Lowers the nodes whose graphs a run enters or not: Loop, Scan, and an If that the import cannot decide.
#pragma once

#include <onnx/onnx_pb.h>

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "graph/control_builder.h"
#include "ops/operator.h"

namespace tilesmith {

// What the importer does for such a node.
struct Subgraphs {
  std::function<const onnx::GraphProto&(const std::string& attribute)> graph;
  // Adds a graph's nodes, and gives its outputs. It throws UnknownResults if it could not lower one that they need.
  std::function<std::vector<Array>(const onnx::GraphProto&, const std::vector<Array>& inputs)> add;
  std::set<CarriedSize> changing;  // from the SizesChange of earlier attempts
};

struct UnknownResults {};

bool is_control_node(const std::string& op);
void lower_control_node(const std::string& op, OpContext& context, const Subgraphs& subgraphs);

// The counter and the condition that a Loop's body is given, with the ranks that it declares.
std::vector<Array> counter_and_condition(FlowBuilder& builder, const onnx::GraphProto& body, const Size& trip);

}  // namespace tilesmith
