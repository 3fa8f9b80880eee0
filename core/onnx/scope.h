// What a node means where it stands: in a graph, a branch or one call of a function.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "graph/model.h"
#include "onnx/stored_tensor.h"
#include "onnx/structure.h"

namespace tilesmith {

struct Operator;

using NodeAttributes = std::map<std::string, const onnx::AttributeProto*>;

struct Scope {
  const Scope* outer = nullptr;  // of a branch
  int64_t opset = 0;
  int depth = 0;
  std::string prefix;        // sets the names of a function's nodes and values apart from those of its other calls
  NodeAttributes arguments;  // of the function that this is in
  std::unordered_map<std::string, ValueId> values;  // invalid for an argument that the call omits

  // Null if no scope defines the name.
  const ValueId* find(const std::string& name) const;
  // Both have no values yet.
  Scope for_subgraph() const { return {this, opset, depth + 1, prefix, arguments}; }
  Scope for_call(const onnx::NodeProto& node, const Functions::Function& function) const;

  // What messages call the node.
  std::string label(const onnx::NodeProto& node) const;
  // A name that the node lacks, or that its function's call leaves out, is absent.
  NodeAttributes attributes_of(const onnx::NodeProto& node) const;
  // Without its inputs and outputs. Its `unsupported` says what can be told without them.
  GraphNode read_node(const onnx::NodeProto& node, const TensorSource& source) const;
};

Scope model_scope(const onnx::ModelProto& model);

// Null for one that Tilesmith lacks.
const Operator* operator_of(const onnx::NodeProto& node);

}  // namespace tilesmith
