#include "onnx/importer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "onnx/body_survey.h"
#include "onnx/findings.h"
#include "onnx/needed_values.h"
#include "onnx/scope.h"
#include "onnx/sparse_tensor.h"
#include "onnx/storage_types.h"
#include "ops/data_sized.h"
#include "ops/operator.h"
#include "ops/sequences.h"

namespace tilesmith {
namespace {

using onnx::AttributeProto;
using onnx::GraphProto;
using onnx::NodeProto;

// A node's outputs by position: tensors, or else containers.
struct Results {
  OptionalArrays arrays;
  std::vector<Container> containers;
};

// An operator or attribute that a newer opset adds has been refused by now. So must an input that it adds.
void accept_newer_opset(OpContext& op, int64_t opset) {
  if (const std::optional<int> input = op.unread_input()) unsupported("its input {} in opset {}", *input + 1, opset);
  op.notice(fmt::format("warning: opset {} is newer than Tilesmith knows, and is read by the rules of opset {}", opset,
                        kNewestOpset));
}

class Importer {
 public:
  explicit Importer(const ImportJob& job)
      : proto_(job.proto),
        source_(job.source),
        functions_(job.proto),
        builder_(model_.flow),
        needed_(model_.flow, job.options, job.progress) {}

  ImportAttempt run(const BoundInputs& inputs, std::vector<Size> assumed) && {
    model_.flow.sizes.assumed = std::move(assumed);
    model_.flow.sizes.model_varies = !inputs.variables.empty() || !inputs.states.empty();
    try {
      add_model(inputs);
    } catch (const Undecided& open) {
      return {.undecided = open.condition, .place = place_};
    }
    model_.flow.sizes.settled = true;
    std::vector<std::string> inputs_to_fix = findings_.conclude(model_);
    return {std::move(model_), std::move(inputs_to_fix)};
  }

 private:
  void add_model(const BoundInputs& inputs) {
    const GraphProto& graph = proto_.graph();
    Scope scope = model_scope(proto_);
    model_.opset = scope.opset;
    model_.producer = proto_.producer_name();
    if (!proto_.producer_version().empty()) model_.producer += " " + proto_.producer_version();
    for (const auto& info : graph.value_info()) declared_[info.name()] = &info.type();
    add_inputs(inputs, scope);
    add_graph(graph, scope);
    for (const auto& output : graph.output()) add_output(output, scope);
    for (const NamedState& state : inputs.states) {
      const int input = input_position(state.input);
      enter(fmt::format("the state '{}'", state.input));
      if (input >= 0) require_state_fits(builder_, state, model_.flow[model_.flow.inputs[input].tensor].dtype);
    }
    enter("");
  }

  // Names what has been required of the sizes since the last call, and says what is lowered from now on.
  void enter(std::string place) {
    std::vector<SizeCheck>& required = model_.flow.sizes.required;
    for (; named_checks_ < required.size(); ++named_checks_) required[named_checks_].text.insert(0, place_ + " ");
    place_ = std::move(place);
  }

  int input_position(const std::string& name) const {
    const auto found = std::ranges::find(model_.flow.inputs, name, &FlowPort::name);
    return found == model_.flow.inputs.end() ? -1 : static_cast<int>(found - model_.flow.inputs.begin());
  }

  ValueId define(Scope& scope, const std::string& name, TensorId tensor, int producer = -1) {
    const ValueId id(model_.graph.values.size());
    model_.graph.values.push_back({scope.prefix + name, tensor, producer});
    if (!scope.values.emplace(name, id).second) fail("the value '{}' is defined twice", name);
    return id;
  }

  // Reading a value is what brings its fault, if it has one, to light.
  ValueId use(const Scope& scope, const std::string& name) {
    const ValueId* value = scope.find(name);
    if (value == nullptr) fail("nothing defines the value '{}'", name);
    if (const auto fault = faults_.extract(*value)) findings_.add_for_value(*value, {fault.mapped(), name});
    return *value;
  }

  int next_node() const { return static_cast<int>(model_.graph.nodes.size()); }

  const Container* container(ValueId value) const {
    const auto found = containers_.find(value);
    return found == containers_.end() ? nullptr : &found->second;
  }

  bool is_unknown(ValueId value) const {
    return value.valid() && !model_.graph[value].tensor.valid() && !containers_.contains(value);
  }

  bool has_unknown_input(const GraphNode& node) const {
    return std::ranges::any_of(node.inputs, [&](ValueId input) { return is_unknown(input); });
  }

  void add_limit(const SizeLimit& limit) {
    enter(fmt::format("the size '{}'", limit.name));
    const auto text = [&] {
      return fmt::format("is {}, and is given the range {}..{}", limit.size, limit.allowed.low, limit.allowed.high);
    };
    for (const Size& condition : {at_most(limit.allowed.low, limit.size), at_most(limit.size, limit.allowed.high)}) {
      builder_.require(condition, text, [&] { return place_ + " " + text(); });
    }
  }

  void add_inputs(const BoundInputs& bound, Scope& scope) {
    model_.unbound = bound.unbound;
    model_.warnings = bound.warnings;
    for (const SizeLimit& limit : bound.limits) add_limit(limit);
    for (const BoundInput& input : bound.inputs) {
      enter(fmt::format("the input '{}'", input.name));
      TensorId tensor;
      if (!input.unsupported.empty()) findings_.add({"an input of " + input.unsupported, input.name});
      if (input.fixed) {
        tensor = builder_.constant(*input.fixed).id;
      } else if (input.shape) {
        tensor = builder_.add({"input", input.dtype, *input.shape, flow::Given{}}).id;
        const TensorId viewed = view_source(model_.flow[tensor]);  // if a size turns out to be 1
        model_.flow.inputs.push_back({input.name, viewed.valid() ? viewed : tensor});
      }
      const ValueId value = define(scope, input.name, tensor);
      if (!input.fixed) data_.insert(value);
      if (!input.has_initializer) model_.graph.inputs.push_back(value);
    }
    for (const NamedState& state : bound.states) {
      const int input = input_position(state.input);
      if (input >= 0) model_.flow.states.push_back({state.output, input});
    }
  }

  void add_output(const onnx::ValueInfoProto& output, const Scope& scope) {
    const ValueId value = use(scope, output.name());
    model_.graph.outputs.push_back(value);
    model_.flow.outputs.push_back({output.name(), model_.graph[value].tensor});
    std::string fault = unsupported_port_type(output.type());
    if (fault.empty() && containers_.contains(value)) fault = "a sequence or optional";
    if (!fault.empty()) findings_.add({"an output of " + fault, output.name()});
  }

  void add_weights(Scope& scope, const std::string& name, const StoredTensor& stored) {
    if (stored.read) {
      define(scope, name, builder_.deferred_constant(*stored.type.dtype, stored.shape, stored.read).id);
    } else {
      faults_[define(scope, name, {})] = "weights of the type " + stored.type.name;
    }
  }

  // A name that is defined already has the user's value in the place of its initializer.
  void add_graph(const GraphProto& graph, Scope& scope) {
    builder_.set_origins({});
    for (const onnx::TensorProto& dense : graph.initializer()) {
      if (!scope.values.contains(dense.name())) add_weights(scope, dense.name(), stored_tensor(dense, source_));
    }
    for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer()) {
      const std::string& name = sparse.values().name();
      if (!scope.values.contains(name)) add_weights(scope, name, stored_sparse_tensor(sparse, source_));
    }
    add_nodes(graph.node(), scope);
  }

  void add_nodes(const NodeList& nodes, Scope& scope) {
    // A graph that is mapped over a sequence, or passed to a function, is inlined more often than the file shows.
    check_inlining(scope.depth, nodes_seen_ += nodes.size());
    for (const NodeProto* node : in_running_order(nodes)) {
      needed_.reach(nodes_done_++, nodes_seen_);
      if (const Functions::Function* function = functions_.called_by(*node)) {
        add_call(*node, *function, scope);
      } else if (node->op_type() == "If" && is_onnx_domain(node->domain())) {
        add_if(*node, scope);
      } else if (node->op_type() == "SequenceMap" && is_onnx_domain(node->domain())) {
        add_map(*node, scope);
      } else {
        add_operator(*node, scope);
      }
    }
  }

  GraphNode read_node(const NodeProto& proto, const Scope& scope) {
    GraphNode node = scope.read_node(proto, source_);
    enter(fmt::format("the {} node '{}'", node.op, scope.label(proto)));
    for (const std::string& name : proto.input()) node.inputs.push_back(name.empty() ? ValueId() : use(scope, name));
    return node;
  }

  // Records the node. An output that it could not compute is still usable where the file declares its shape.
  void finish_node(GraphNode node, const NodeProto& proto, Scope& scope, std::optional<Results> results = {}) {
    const int position = next_node();
    if (!node.unsupported.empty())
      findings_.add_for_node(position, {node.op + ": " + node.unsupported, scope.label(proto)});
    const std::vector<ValueId> reads = results ? node.inputs : survey(node, proto, scope);
    const bool gives_data =
        reads_values(node.op) && std::ranges::any_of(reads, [&](ValueId read) { return data_.contains(read); });
    const bool opaque = !node.unsupported.empty() && scope.depth == 0 && !will_restart_;
    for (int i = 0; i < proto.output_size(); ++i) {
      const std::string& name = proto.output(i);
      ValueId& value = node.outputs.emplace_back();
      if (name.empty()) continue;
      const bool computed = results && i < std::ssize(results->arrays) && results->arrays[i];
      value = define(scope, name,
                     computed ? results->arrays[i]->id
                     : opaque ? declared_tensor(name)
                              : TensorId(),
                     position);
      if (results && i < std::ssize(results->containers)) containers_[value] = std::move(results->containers[i]);
      if (results && is_unknown(value)) faults_[value] = fmt::format("{}: its output {}", node.op, i + 1);
      if (gives_data && !model_.is_constant(value)) data_.insert(value);
      for (size_t read = node.inputs.size(); read < reads.size(); ++read) findings_.add_dependence(value, reads[read]);
    }
    model_.graph.nodes.push_back(std::move(node));
  }

  // Lists what is unsupported in the graphs of a node that was not lowered. Gives its inputs, then all that they read.
  std::vector<ValueId> survey(const GraphNode& node, const NodeProto& proto, const Scope& scope) {
    std::vector<ValueId> reads = node.inputs;
    // Once the open sizes are given, its condition may be known, and then only one branch counts.
    if (node.op == "If" && node.unsupported.empty() && !model_.unbound.empty()) return reads;
    if (std::ssize(node.inputs) > proto.input_size()) return reads;  // a SequenceMap whose body was inlined
    const auto is_data = [&](const std::string& name) {
      return scope.find(name) != nullptr && data_.contains(*scope.find(name));
    };
    for (ImportFinding& finding : survey_bodies(proto, scope, functions_, source_, is_data)) {
      findings_.add_for_node(next_node(), std::move(finding));
    }
    const std::vector<std::string_view> names = names_read(proto);
    for (size_t i = node.inputs.size(); i < names.size(); ++i) {
      if (const std::string name(names[i]); scope.find(name) != nullptr) reads.push_back(use(scope, name));
    }
    return reads;
  }

  TensorId declared_tensor(const std::string& name) {
    const auto found = declared_.find(name);
    if (found == declared_.end()) return {};
    const std::optional<DType> dtype = describe_onnx_type(found->second->tensor_type().elem_type()).dtype;
    const std::optional<Shape> shape = static_shape(*found->second);
    return dtype && shape ? builder_.add({"opaque", *dtype, dims_of(*shape), flow::Given{}}).id : TensorId();
  }

  void add_operator(const NodeProto& proto, Scope& scope) {
    GraphNode node = read_node(proto, scope);
    for (int i = 0; i < std::ssize(node.inputs) && node.unsupported.empty(); ++i) {
      const ValueId input = node.inputs[i];
      if (is_unknown(input) && data_.contains(input) && decides_output_size(node.op, i))
        node.unsupported = kSizeFromData;
    }
    std::optional<Results> results;
    while (!results && node.unsupported.empty() && !has_unknown_input(node)) {
      try {
        results = lower(node, proto, scope);
      } catch (const ValueNeeded& needed) {
        obtain(needed.tensor, decides_output_size(node.op, 1) ? kOutputSize : "a shape or setting", node);
      } catch (const UserError& error) {
        if (error.kind() != UserError::Kind::Unsupported) fail("{}: {}", place_, error.what());
        node.unsupported = error.what();
      }
    }
    finish_node(std::move(node), proto, scope, std::move(results));
  }

  Results lower(const GraphNode& node, const NodeProto& proto, const Scope& scope) {
    const ContainerLowering with_containers = container_lowering(node.op);
    OptionalArrays inputs;
    for (const ValueId input : node.inputs) {
      const bool is_container = containers_.contains(input);
      if (is_container && (with_containers == nullptr || !inputs.empty()))
        fail("input {} is not a tensor", inputs.size() + 1);
      inputs.push_back(input.valid() && !is_container ? std::optional(builder_.array(model_.graph[input].tensor))
                                                      : std::nullopt);
    }
    std::vector<bool> wanted;
    for (const std::string& name : proto.output()) wanted.push_back(!name.empty());
    builder_.set_origins({next_node()});
    // What goes into a container or comes out of one keeps its type.
    OpContext context(
        builder_, model_.notices, static_cast<int>(std::min<int64_t>(scope.opset, kNewestOpset)), node.attributes,
        with_containers != nullptr ? inputs : storage_types_.widened(builder_, node, inputs), std::move(wanted));
    std::optional<Container> made;
    if (with_containers != nullptr) {
      made = with_containers(context, inputs.empty() ? nullptr : container(node.inputs.front()));
    } else {
      operator_of(proto)->lower(context);
    }
    if (scope.opset > kNewestOpset) accept_newer_opset(context, scope.opset);
    if (made) return {.containers = {std::move(*made)}};
    if (with_containers != nullptr) return {context.outputs()};
    return {storage_types_.narrowed(builder_, node, inputs, context.outputs())};
  }

  // Leaves the tensor's value at hand, or else the node unsupported.
  void obtain(TensorId tensor, std::string_view what, GraphNode& node) {
    const std::optional<Lack> lack = needed_.obtain(tensor, what);
    if (!lack) return;
    node.unsupported = lack->reason;
    findings_.add_inputs_to_fix(next_node(), lack->inputs_to_fix);
    will_restart_ |= !lack->inputs_to_fix.empty();
  }

  void add_if(const NodeProto& proto, Scope& scope) {
    GraphNode node = read_node(proto, scope);
    node.unsupported.clear();  // only its branches are read
    if (node.inputs.empty() || !node.inputs[0].valid() || containers_.contains(node.inputs[0])) {
      fail("the If node '{}' has no condition", scope.label(proto));
    }
    const TensorId condition = model_.graph[node.inputs[0]].tensor;
    if (condition.valid() && !builder_.unify(model_.flow[condition].size(), 1)) {
      fail("the If node '{}' has {} conditions", scope.label(proto), model_.flow[condition].size());
    }
    const Dims of_sizes = condition.valid() ? model_.flow[condition].size_values : Dims();
    if (condition.valid() && of_sizes.empty()) obtain(condition, "a condition", node);
    if (!condition.valid() || !node.unsupported.empty()) return finish_node(std::move(node), proto, scope);
    const bool holds = of_sizes.empty() ? builder_.known(builder_.array(condition)).value().real_at(0) != 0
                                        : !builder_.decide(equal(of_sizes[0], 0));
    const AttributeProto* branch = scope.attributes_of(proto)[holds ? "then_branch" : "else_branch"];
    if (branch == nullptr) fail("the If node '{}' lacks a branch", scope.label(proto));
    Scope inner = scope.for_subgraph();
    const size_t first_value = model_.graph.values.size();
    add_graph(branch->g(), inner);
    std::vector<ValueId> results;
    for (const auto& output : branch->g().output()) results.push_back(use(inner, output.name()));
    pass_out(proto, scope, results, first_value);
    for (const std::string& name : proto.output()) {
      if (!name.empty()) findings_.add_dependence(*scope.find(name), node.inputs[0]);
    }
  }

  // Inlines the body for each element. The node then reads the bodies' results too.
  void add_map(const NodeProto& proto, Scope& scope) {
    GraphNode node = read_node(proto, scope);
    if (!node.unsupported.empty() || has_unknown_input(node)) return finish_node(std::move(node), proto, scope);
    const std::string label = scope.label(proto);
    const AttributeProto* attribute = scope.attributes_of(proto)["body"];
    const Container* first = node.inputs.empty() ? nullptr : container(node.inputs[0]);
    if (attribute == nullptr || first == nullptr) fail("the SequenceMap node '{}' lacks a body or a sequence", label);
    const GraphProto& body = attribute->g();
    if (body.input_size() != proto.input_size() || body.output_size() != proto.output_size()) {
      fail("the SequenceMap node '{}' differs from its body in its inputs or outputs", label);
    }
    Results results{.containers = std::vector<Container>(body.output_size())};
    for (size_t element = 0; element < first->elements.size(); ++element) {
      Scope inner = scope.for_subgraph();
      inner.prefix = fmt::format("{}/{}/", label, element);
      for (int i = 0; i < body.input_size(); ++i) {
        const Container* sequence = container(node.inputs[i]);
        if (sequence != nullptr && sequence->elements.size() != first->elements.size()) {
          fail("the SequenceMap node '{}' has sequences of different lengths", label);
        }
        inner.values[body.input(i).name()] =
            sequence == nullptr ? node.inputs[i]
                                : element_of(node.inputs[i], element, inner.prefix + body.input(i).name());
      }
      add_graph(body, inner);
      for (int i = 0; i < body.output_size(); ++i) {
        const ValueId result = node.inputs.emplace_back(use(inner, body.output(i).name()));
        if (!result.valid() || containers_.contains(result)) fail("the body of '{}' must give tensors", label);
        results.containers[i].elements.push_back(model_.graph[result].tensor);
      }
    }
    const bool is_known = !has_unknown_input(node);
    finish_node(std::move(node), proto, scope, is_known ? std::optional(std::move(results)) : std::nullopt);
  }

  ValueId element_of(ValueId sequence, size_t position, std::string name) {
    const ValueId element(model_.graph.values.size());
    model_.graph.values.push_back({std::move(name), containers_.at(sequence).elements[position]});
    findings_.add_dependence(element, sequence);
    if (data_.contains(sequence)) data_.insert(element);
    return element;
  }

  void add_call(const NodeProto& proto, const Functions::Function& function, Scope& scope) {
    const onnx::FunctionProto& body = *function.proto;
    Scope inner = scope.for_call(proto, function);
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
        const ValueId copy = define(scope, name, model_.graph[results[i]].tensor, next_node());
        if (const Container* held = container(results[i])) containers_[copy] = *held;
        if (data_.contains(results[i])) data_.insert(copy);
        model_.graph.nodes.push_back({.op = "Identity", .inputs = {results[i]}, .outputs = {copy}});
      }
    }
  }

  const onnx::ModelProto& proto_;
  const TensorSource& source_;
  const Functions functions_;
  ImportedModel model_;
  FlowBuilder builder_;
  StorageTypes storage_types_;
  NeededValues needed_;
  Findings findings_;
  std::map<ValueId, Container> containers_;
  std::set<ValueId> data_;  // the values that depend on those of the model's inputs
  std::map<ValueId, std::string> faults_;
  std::unordered_map<std::string, const onnx::TypeProto*> declared_;
  std::string place_;
  size_t named_checks_ = 0;
  int64_t nodes_seen_ = 0;
  int64_t nodes_done_ = 0;
  bool will_restart_ = false;  // probably: so a declared shape, which may be wrong, must not end the import
};

}  // namespace

ImportAttempt attempt_import(const ImportJob& job, const BoundInputs& inputs, std::vector<Size> assumed) {
  return Importer(job).run(inputs, std::move(assumed));
}

}  // namespace tilesmith
