#include "onnx/scope.h"

#include <fmt/format.h>

#include <algorithm>
#include <variant>

#include "onnx/control_nodes.h"

namespace tilesmith {
namespace {

using onnx::AttributeProto;
using onnx::NodeProto;

template <typename Imports>
int64_t onnx_opset(const Imports& imports, int64_t fallback) {
  const auto found = std::ranges::find_if(imports, [](const auto& entry) { return is_onnx_domain(entry.domain()); });
  return found == imports.end() ? fallback : found->version();
}

std::string qualified_name(const NodeProto& node) {
  return is_onnx_domain(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

std::string unsupported_form(const GraphNode& node, const Operator* op, int64_t opset) {
  if (op == nullptr) return "this operator is not supported";
  if (opset < op->since) return fmt::format("its form in opset {} (it is supported from {})", opset, op->since);
  // The importer reads these nodes' graphs itself, and has no need of the type that an Optional names.
  const bool takes_opaque = is_control_node(node.op) || node.op == "SequenceMap" || node.op == "Optional";
  for (const auto& [name, value] : node.attributes) {
    if (name == "consumed_inputs" && opset < 6) continue;  // a hint about memory
    if (!op->takes(name)) return fmt::format("the attribute {}", name);
    if (std::holds_alternative<OpaqueAttribute>(value) && !takes_opaque) {
      return fmt::format("{} as {}", attribute_text(value), name);
    }
  }
  return {};
}

}  // namespace

const ValueId* Scope::find(const std::string& name) const {
  const auto found = values.find(name);
  if (found != values.end()) return &found->second;
  return outer == nullptr ? nullptr : outer->find(name);
}

Scope Scope::for_call(const NodeProto& node, const Functions::Function& function) const {
  Scope inner{nullptr, onnx_opset(function.proto->opset_import(), opset), depth + 1, label(node) + "/",
              attributes_of(node)};
  for (const AttributeProto& fallback : function.defaults) inner.arguments.try_emplace(fallback.name(), &fallback);
  return inner;
}

std::string Scope::label(const NodeProto& node) const {
  return prefix + (node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name());
}

NodeAttributes Scope::attributes_of(const NodeProto& node) const {
  NodeAttributes attributes;
  for (const AttributeProto& attribute : node.attribute()) {
    const auto argument = arguments.find(attribute.ref_attr_name());
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = &attribute;
    } else if (argument != arguments.end()) {
      attributes[attribute.name()] = argument->second;
    }
  }
  return attributes;
}

GraphNode Scope::read_node(const NodeProto& node, const TensorSource& source) const {
  GraphNode result{.name = node.name().empty() ? "" : prefix + node.name(), .op = qualified_name(node)};
  for (const auto& [name, attribute] : attributes_of(node)) {
    result.attributes.emplace(name, stored_attribute(*attribute, source));
  }
  result.unsupported = unsupported_form(result, operator_of(node), opset);
  return result;
}

Scope model_scope(const onnx::ModelProto& model) { return {.opset = onnx_opset(model.opset_import(), 1)}; }

const Operator* operator_of(const NodeProto& node) {
  // No domain's operator answers to a name that only spells the domain out.
  return node.op_type().find('.') == std::string::npos ? find_operator(qualified_name(node)) : nullptr;
}

}  // namespace tilesmith
