#include "onnx/importer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "onnx/inputs.h"
#include "onnx/storage_types.h"
#include "onnx/structure.h"
#include "onnx/unsupported_list.h"
#include "ops/operator.h"

namespace tilesmith {
namespace {

using onnx::AttributeProto;
using onnx::GraphProto;
using onnx::NodeProto;
using NodeAttributes = std::map<std::string, const AttributeProto*>;

// The names that a graph, a branch or one call of a function can see.
struct Scope {
  const Scope* outer = nullptr;  // of a branch
  int64_t opset = 0;
  int depth = 0;
  std::string prefix;        // sets the names of a function's nodes and values apart from those of its other calls
  NodeAttributes arguments;  // of the function that this is in
  std::unordered_map<std::string, ValueId> values;  // invalid for an argument that the call omits
};

// Thrown to start again with these inputs fixed.
struct InputsToFix {
  std::vector<std::string> names;
};

template <typename Imports>
int64_t onnx_opset(const Imports& imports, int64_t fallback) {
  const auto found = std::ranges::find_if(imports, [](const auto& entry) { return is_onnx_domain(entry.domain()); });
  return found == imports.end() ? fallback : found->version();
}

// A name that the node lacks, or that its function's call leaves out, is absent.
NodeAttributes attributes_of(const NodeProto& node, const Scope& scope) {
  NodeAttributes attributes;
  for (const AttributeProto& attribute : node.attribute()) {
    const auto argument = scope.arguments.find(attribute.ref_attr_name());
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = &attribute;
    } else if (argument != scope.arguments.end()) {
      attributes[attribute.name()] = argument->second;
    }
  }
  return attributes;
}

// What can be told without the node's inputs.
std::string unsupported_form(const GraphNode& node, const Operator* op, int64_t opset) {
  if (op == nullptr) return "this operator is not supported";
  if (opset < op->since) return fmt::format("its form in opset {} (it is supported from {})", opset, op->since);
  for (const auto& [name, value] : node.attributes) {
    if (name == "consumed_inputs" && opset < 6) continue;  // a hint about memory
    if (!op->takes(name)) return fmt::format("the attribute {}", name);
    if (std::holds_alternative<OpaqueAttribute>(value)) return fmt::format("{} as {}", attribute_text(value), name);
  }
  return {};
}

// An operator or attribute that a newer opset adds has been refused by now. So must an input that it adds.
void accept_newer_opset(OpContext& op, int64_t opset) {
  if (const std::optional<int> input = op.unread_input()) unsupported("its input {} in opset {}", *input + 1, opset);
  op.notice(fmt::format("warning: opset {} is newer than Tilesmith knows, and is read by the rules of opset {}", opset,
                        kNewestOpset));
}

class Importer {
 public:
  Importer(const onnx::ModelProto& proto, const TensorSource& source, const ImportOptions& options)
      : proto_(proto), source_(source), options_(options), functions_(proto), builder_(model_.flow) {}

  ImportedModel run() && {
    const GraphProto& graph = proto_.graph();
    model_.opset = onnx_opset(proto_.opset_import(), 1);
    model_.producer = proto_.producer_name();
    if (!proto_.producer_version().empty()) model_.producer += " " + proto_.producer_version();
    for (const auto& info : graph.value_info()) declared_[info.name()] = &info.type();
    Scope scope{.opset = model_.opset};
    add_inputs(scope);
    add_graph(graph, scope);
    for (const auto& output : graph.output()) add_output(output, scope);
    model_.unsupported = unsupported_.lines();
    return std::move(model_);
  }

 private:
  ValueId define(Scope& scope, const std::string& name, TensorId tensor, int producer = -1) {
    const ValueId id(model_.graph.values.size());
    model_.graph.values.push_back({scope.prefix + name, tensor, producer});
    if (!scope.values.emplace(name, id).second) fail("the value '{}' is defined twice", name);
    return id;
  }

  // Reading a value is what makes its fault, if it has one, the model's.
  ValueId use(const Scope& innermost, const std::string& name) {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      const auto found = scope->values.find(name);
      if (found == scope->values.end()) continue;
      if (const auto fault = faults_.extract(found->second)) unsupported_.add(fault.mapped(), name);
      return found->second;
    }
    fail("nothing defines the value '{}'", name);
  }

  void note_conversion(const OnnxType& type) {
    const std::string text = fmt::format("{} weights are converted to float32", type.name);
    if (type.dtype && is_storage(*type.dtype) && std::ranges::count(model_.notices, text) == 0)
      model_.notices.push_back(text);
  }

  void add_inputs(Scope& scope) {
    BoundInputs bound = bind_inputs(proto_.graph(), options_);
    model_.unbound = std::move(bound.unbound);
    for (const BoundInput& input : bound.inputs) {
      TensorId tensor;
      if (!input.unsupported.empty()) unsupported_.add("an input of " + input.unsupported, input.name);
      if (input.fixed) {
        tensor = builder_.constant(*input.fixed).id;
      } else if (input.shape) {
        tensor = builder_.add({"input", input.dtype, *input.shape, flow::Given{}}).id;
        model_.flow.inputs.push_back({input.name, tensor});
      }
      const ValueId value = define(scope, input.name, tensor);
      if (!input.has_initializer) model_.graph.inputs.push_back(value);
    }
  }

  void add_output(const onnx::ValueInfoProto& output, const Scope& scope) {
    const ValueId value = use(scope, output.name());
    model_.graph.outputs.push_back(value);
    model_.flow.outputs.push_back({output.name(), model_.graph[value].tensor});
    const std::string fault = unsupported_port_type(output.type());
    if (!fault.empty()) unsupported_.add("an output of " + fault, output.name());
  }

  void add_graph(const GraphProto& graph, Scope& scope) {
    builder_.set_origins({});
    for (const onnx::TensorProto& initializer : graph.initializer()) {
      if (scope.values.contains(initializer.name())) continue;  // the user's value replaces it
      StoredTensor stored = stored_tensor(initializer, source_);
      note_conversion(stored.type);
      if (stored.read) {
        define(scope, initializer.name(), builder_.deferred_constant(*stored.type.dtype, stored.shape, stored.read).id);
      } else {
        faults_[define(scope, initializer.name(), {})] = "weights of the type " + stored.type.name;
      }
    }
    for (const auto& sparse : graph.sparse_initializer()) {
      faults_[define(scope, sparse.values().name(), {})] = "sparse weights";
    }
    add_nodes(graph.node(), scope);
  }

  void add_nodes(const NodeList& nodes, Scope& scope) {
    // A graph that is passed to a function can be inlined more often than the file shows.
    if (scope.depth > kMaxNesting) fail("its subgraphs and functions are nested more than {} deep", kMaxNesting);
    if ((nodes_seen_ += nodes.size()) > kMaxNodes) fail("it has more nodes than the limit of {}", kMaxNodes);
    for (const NodeProto* node : in_running_order(nodes)) {
      if (const Functions::Function* function = functions_.called_by(*node)) {
        add_call(*node, *function, scope);
      } else if (node->op_type() == "If" && is_onnx_domain(node->domain())) {
        add_if(*node, scope);
      } else {
        add_operator(*node, scope);
      }
    }
  }

  GraphNode read_node(const NodeProto& proto, const Scope& scope) {
    GraphNode node{.name = proto.name().empty() ? "" : scope.prefix + proto.name(),
                   .op = is_onnx_domain(proto.domain()) ? proto.op_type() : proto.domain() + "." + proto.op_type()};
    for (const auto& [name, attribute] : attributes_of(proto, scope)) {
      node.attributes.emplace(name, stored_attribute(*attribute, source_));
      if (attribute->has_t()) note_conversion(describe_onnx_type(attribute->t().data_type()));
    }
    for (const std::string& name : proto.input()) node.inputs.push_back(name.empty() ? ValueId() : use(scope, name));
    return node;
  }

  static std::string label(const NodeProto& proto, const Scope& scope) {
    return scope.prefix + (proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name());
  }

  // Records the node. An output that it could not compute is still usable where the file declares its shape.
  void finish_node(GraphNode node, const NodeProto& proto, Scope& scope, const std::optional<OptionalArrays>& results) {
    if (!node.unsupported.empty()) unsupported_.add(node.op + ": " + node.unsupported, label(proto, scope));
    const int position = static_cast<int>(model_.graph.nodes.size());
    for (int i = 0; i < proto.output_size(); ++i) {
      const std::string& name = proto.output(i);
      ValueId& value = node.outputs.emplace_back();
      if (name.empty()) continue;
      const bool computed = results && (*results)[i];
      const bool opaque = !node.unsupported.empty() && scope.depth == 0;
      value = define(scope, name, computed ? (*results)[i]->id : opaque ? declared_tensor(name) : TensorId(), position);
      if (results && !computed) faults_[value] = fmt::format("{}: its output {}", node.op, i + 1);
    }
    model_.graph.nodes.push_back(std::move(node));
  }

  TensorId declared_tensor(const std::string& name) {
    const auto found = declared_.find(name);
    if (found == declared_.end()) return {};
    const std::optional<DType> dtype = describe_onnx_type(found->second->tensor_type().elem_type()).dtype;
    const std::optional<Shape> shape = static_shape(*found->second);
    return dtype && shape ? builder_.add({"opaque", *dtype, *shape, flow::Given{}}).id : TensorId();
  }

  void add_operator(const NodeProto& proto, Scope& scope) {
    GraphNode node = read_node(proto, scope);
    const Operator* op = is_onnx_domain(proto.domain()) ? find_operator(proto.op_type()) : nullptr;
    node.unsupported = unsupported_form(node, op, scope.opset);
    const auto is_unknown = [&](ValueId input) { return input.valid() && !model_.graph[input].tensor.valid(); };
    std::optional<OptionalArrays> results;
    if (node.unsupported.empty() && std::ranges::none_of(node.inputs, is_unknown)) {
      try {
        results = lower(*op, node, proto, scope);
      } catch (const ValueNeeded& needed) {
        node.unsupported = explain_need(needed.tensor, "a shape or setting");
      } catch (const UserError& error) {
        if (error.kind() != UserError::Kind::Unsupported) {
          fail("the {} node '{}': {}", node.op, label(proto, scope), error.what());
        }
        node.unsupported = error.what();
      }
    }
    finish_node(std::move(node), proto, scope, results);
  }

  OptionalArrays lower(const Operator& op, const GraphNode& node, const NodeProto& proto, const Scope& scope) {
    OptionalArrays inputs;
    for (const ValueId input : node.inputs) {
      inputs.push_back(input.valid() ? std::optional(builder_.array(model_.graph[input].tensor)) : std::nullopt);
    }
    std::vector<bool> wanted;
    for (const std::string& name : proto.output()) wanted.push_back(!name.empty());
    builder_.set_origins({static_cast<int>(model_.graph.nodes.size())});
    OpContext context(builder_, model_.notices, static_cast<int>(std::min<int64_t>(scope.opset, kNewestOpset)),
                      node.attributes, storage_types_.widened(builder_, node, inputs), std::move(wanted));
    op.lower(context);
    if (scope.opset > kNewestOpset) accept_newer_opset(context, scope.opset);
    return storage_types_.narrowed(builder_, node, inputs, context.outputs());
  }

  // Says why a value that must be known now is not, or starts again if the options can give it.
  std::string explain_need(TensorId needed, std::string_view what) {
    std::set<TensorId> seen = {needed};
    size_t given = 0;
    for (std::vector<TensorId> pending = {needed}; !pending.empty();) {
      const FlowTensor& tensor = model_.flow[pending.back()];
      pending.pop_back();
      given += tensor.as<flow::Given>() != nullptr ? 1 : 0;
      for (const TensorId operand : tensor.operands()) {
        if (seen.insert(operand).second) pending.push_back(operand);
      }
    }
    std::vector<std::string> names;
    for (const FlowPort& input : model_.flow.inputs) {
      if (seen.contains(input.tensor) && !builder_.is_constant(builder_.array(input.tensor)))
        names.push_back(input.name);
    }
    if (names.empty() || names.size() < given) return fmt::format("{} that is known only when the model runs", what);
    if (std::ranges::all_of(names, [&](const std::string& name) { return options_.values.contains(name); })) {
      throw InputsToFix{names};
    }
    return fmt::format("{} that depends on the value of '{}'; fix it with --const {}=FILE", what,
                       fmt::join(names, "' and '"), fmt::join(names, "=FILE --const "));
  }

  void add_if(const NodeProto& proto, Scope& scope) {
    GraphNode node = read_node(proto, scope);
    if (node.inputs.empty() || !node.inputs[0].valid()) fail("the If node '{}' has no condition", label(proto, scope));
    const TensorId condition = model_.graph[node.inputs[0]].tensor;
    if (condition.valid() && model_.flow[condition].size() != 1) {
      fail("the If node '{}' has {} conditions", label(proto, scope), model_.flow[condition].size());
    }
    const std::optional<TensorData> value =
        condition.valid() ? builder_.known(builder_.array(condition)) : std::nullopt;
    if (!value) {
      if (condition.valid()) node.unsupported = explain_need(condition, "a condition");
      return finish_node(std::move(node), proto, scope, std::nullopt);
    }
    const AttributeProto* branch = attributes_of(proto, scope)[value->real_at(0) != 0 ? "then_branch" : "else_branch"];
    if (branch == nullptr) fail("the If node '{}' lacks a branch", label(proto, scope));
    Scope inner{&scope, scope.opset, scope.depth + 1, scope.prefix, scope.arguments};
    const size_t first_value = model_.graph.values.size();
    add_graph(branch->g(), inner);
    std::vector<ValueId> results;
    for (const auto& output : branch->g().output()) results.push_back(use(inner, output.name()));
    pass_out(proto, scope, results, first_value);
  }

  void add_call(const NodeProto& proto, const Functions::Function& function, Scope& scope) {
    const onnx::FunctionProto& body = *function.proto;
    Scope inner{nullptr, onnx_opset(body.opset_import(), scope.opset), scope.depth + 1, label(proto, scope) + "/",
                attributes_of(proto, scope)};
    for (const AttributeProto& fallback : function.defaults) inner.arguments.try_emplace(fallback.name(), &fallback);
    for (int i = 0; i < body.input_size(); ++i) {
      const bool omitted = i >= proto.input_size() || proto.input(i).empty();
      inner.values[body.input(i)] = omitted ? ValueId() : use(scope, proto.input(i));
    }
    const size_t first_value = model_.graph.values.size();
    add_nodes(body.node(), inner);
    std::vector<ValueId> results;
    for (const std::string& name : body.output()) results.push_back(use(inner, name));
    pass_out(proto, scope, results, first_value);
  }

  // Gives the results of an inlined branch or function the names of the node's outputs.
  void pass_out(const NodeProto& proto, Scope& scope, const std::vector<ValueId>& results, size_t first_value) {
    std::set<ValueId> renamed;
    for (int i = 0; i < proto.output_size(); ++i) {
      const std::string& name = proto.output(i);
      if (name.empty()) continue;
      if (i >= std::ssize(results) || !results[i].valid()) fail("nothing defines the value '{}'", name);
      if (results[i].index() >= first_value && renamed.insert(results[i]).second) {
        model_.graph.values[results[i].index()].name = scope.prefix + name;
        if (!scope.values.emplace(name, results[i]).second) fail("the value '{}' is defined twice", name);
      } else {
        const ValueId copy =
            define(scope, name, model_.graph[results[i]].tensor, static_cast<int>(model_.graph.nodes.size()));
        model_.graph.nodes.push_back({.op = "Identity", .inputs = {results[i]}, .outputs = {copy}});
      }
    }
  }

  const onnx::ModelProto& proto_;
  const TensorSource& source_;
  const ImportOptions& options_;
  const Functions functions_;
  ImportedModel model_;
  FlowBuilder builder_;
  StorageTypes storage_types_;
  UnsupportedList unsupported_;
  std::map<ValueId, std::string> faults_;
  std::unordered_map<std::string, const onnx::TypeProto*> declared_;
  int64_t nodes_seen_ = 0;
};

}  // namespace

ImportedModel import_model(const onnx::ModelProto& proto, const TensorSource& source, ImportOptions options,
                           const ImportProgress&) {
  for (;;) {
    try {
      return Importer(proto, source, options).run();
    } catch (const InputsToFix& inputs) {
      for (const std::string& name : inputs.names) options.constants.insert(options.values.extract(name));
    }
  }
}

}  // namespace tilesmith
