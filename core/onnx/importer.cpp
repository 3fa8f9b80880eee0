#include "onnx/importer.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "onnx/body_survey.h"
#include "onnx/sparse_tensor.h"
#include "onnx/walk.h"

namespace tilesmith {
namespace {

struct ImportAgain {};

// An operator or attribute that a newer opset adds has been refused by now. So must an input that it adds.
void accept_newer_opset(OpContext& op, int64_t opset) {
  if (const std::optional<int> input = op.unread_input()) unsupported("its input {} in opset {}", *input + 1, opset);
  op.notice(fmt::format("warning: opset {} is newer than Tilesmith knows, and is read by the rules of opset {}", opset,
                        kNewestOpset));
}

}  // namespace

ImportAttempt Importer::run(const BoundInputs& inputs, std::vector<Size> assumed) && {
  model_.flow.sizes.assumed = std::move(assumed);
  model_.flow.sizes.model_varies = !inputs.variables.empty() || !inputs.states.empty();
  model_.flow.control.first_variable = static_cast<int>(inputs.variables.size());
  model_.flow.control.low_ends = lessons_.low_ends;
  model_.flow.control.bounds = options_.bounds;
  try {
    add_model(inputs);
  } catch (const Undecided& open) {
    return {.undecided = open.condition, .place = place_};
  }
  model_.flow.sizes.settled = true;
  std::vector<std::string> inputs_to_fix = findings_.conclude(model_);
  if (model_.is_complete() && !outputs_need_control(model_.flow)) {
    model_.flow.control = {};
    for (GraphNode& node : model_.graph.nodes) node.block = -1;
  }
  model_.flow.sizes.model_varies |= !model_.flow.control.variables.empty();
  return {std::move(model_), std::move(inputs_to_fix)};
}

void Importer::add_model(const BoundInputs& inputs) {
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

void Importer::enter(std::string place) {
  std::vector<SizeCheck>& required = model_.flow.sizes.required;
  for (; named_checks_ < required.size(); ++named_checks_) required[named_checks_].text.insert(0, place_ + " ");
  model_.flow.control.node = place_ = std::move(place);
}

void Importer::enter(const std::string& op, const NodeProto& proto, const Scope& scope) {
  enter(fmt::format("the {} node '{}'", op, scope.label(proto)));
  std::vector<std::string>& names = model_.flow.control.outputs = {};
  for (const std::string& name : proto.output()) {
    if (!name.empty()) names.push_back(scope.prefix + name);
  }
  if (names.empty()) names.push_back(scope.label(proto));
}

int Importer::input_position(const std::string& name) const {
  const auto found = std::ranges::find(model_.flow.inputs, name, &FlowPort::name);
  return found == model_.flow.inputs.end() ? -1 : static_cast<int>(found - model_.flow.inputs.begin());
}

ValueId Importer::define(Scope& scope, const std::string& name, TensorId tensor, int producer) {
  const ValueId id(model_.graph.values.size());
  model_.graph.values.push_back({scope.prefix + name, tensor, producer});
  if (!scope.values.emplace(name, id).second) fail("the value '{}' is defined twice", name);
  return id;
}

ValueId Importer::use(const Scope& scope, const std::string& name) {
  const ValueId* value = scope.find(name);
  if (value == nullptr) fail("nothing defines the value '{}'", name);
  if (const auto fault = faults_.extract(*value)) findings_.add_for_value(*value, {fault.mapped(), name});
  return *value;
}

int Importer::next_node() const { return static_cast<int>(model_.graph.nodes.size()); }

const Container* Importer::container(ValueId value) const {
  const auto found = containers_.find(value);
  return found == containers_.end() ? nullptr : &found->second;
}

bool Importer::is_unknown(ValueId value) const {
  return value.valid() && !model_.graph[value].tensor.valid() && !containers_.contains(value);
}

bool Importer::has_unknown_input(const GraphNode& node) const {
  return std::ranges::any_of(node.inputs, [&](ValueId input) { return is_unknown(input); });
}

void Importer::add_limit(const SizeLimit& limit) {
  enter(fmt::format("the size '{}'", limit.name));
  const auto text = [&] {
    return fmt::format("is {}, and is given the range {}..{}", limit.size, limit.allowed.low, limit.allowed.high);
  };
  for (const Size& condition : {at_most(limit.allowed.low, limit.size), at_most(limit.size, limit.allowed.high)}) {
    builder_.require(condition, text, [&] { return place_ + " " + text(); });
  }
}

void Importer::add_inputs(const BoundInputs& bound, Scope& scope) {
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
    if (!input.has_initializer) model_.graph.inputs.push_back(value);
  }
  for (const NamedState& state : bound.states) {
    const int input = input_position(state.input);
    if (input >= 0) model_.flow.states.push_back({state.output, input});
  }
}

void Importer::add_output(const onnx::ValueInfoProto& output, const Scope& scope) {
  const ValueId value = use(scope, output.name());
  model_.graph.outputs.push_back(value);
  model_.flow.outputs.push_back({output.name(), model_.graph[value].tensor});
  std::string fault = unsupported_port_type(output.type());
  if (fault.empty() && containers_.contains(value)) fault = "a sequence or optional";
  if (!fault.empty()) findings_.add({"an output of " + fault, output.name()});
}

void Importer::add_weights(Scope& scope, const std::string& name, const StoredTensor& stored) {
  if (stored.read) {
    define(scope, name, builder_.deferred_constant(*stored.type.dtype, stored.shape, stored.read).id);
  } else {
    faults_[define(scope, name, {})] = "weights of the type " + stored.type.name;
  }
}

void Importer::add_graph(const GraphProto& graph, Scope& scope) {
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

void Importer::add_nodes(const NodeList& nodes, Scope& scope) {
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
    } else if (node->op_type() == "Loop" && is_onnx_domain(node->domain()) && reads_container(*node, scope)) {
      add_written_loop(*node, scope);
    } else {
      add_operator(read_node(*node, scope), *node, scope);
    }
  }
}

GraphNode Importer::read_node(const NodeProto& proto, const Scope& scope) {
  GraphNode node = scope.read_node(proto, source_);
  enter(node.op, proto, scope);
  for (const std::string& name : proto.input()) node.inputs.push_back(name.empty() ? ValueId() : use(scope, name));
  return node;
}

void Importer::finish_node(GraphNode node, const NodeProto& proto, Scope& scope, std::optional<Results> results) {
  const int position = next_node();
  if (!node.unsupported.empty())
    findings_.add_for_node(position, {node.op + ": " + node.unsupported, scope.label(proto)});
  const std::vector<ValueId> reads = results ? node.inputs : survey(node, proto, scope);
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
    if (results && !computed && i < std::ssize(results->containers))
      containers_[value] = std::move(results->containers[i]);
    if (results && is_unknown(value)) faults_[value] = fmt::format("{}: its output {}", node.op, i + 1);
    for (size_t read = node.inputs.size(); read < reads.size(); ++read) findings_.add_dependence(value, reads[read]);
  }
  model_.graph.nodes.push_back(std::move(node));
}

std::vector<ValueId> Importer::survey(const GraphNode& node, const NodeProto& proto, const Scope& scope) {
  std::vector<ValueId> reads = node.inputs;
  // Once the open sizes are given, its condition may be known, and then only one branch counts.
  if (node.op == "If" && node.unsupported.empty() && !model_.unbound.empty()) return reads;
  if (node.op == "SequenceMap" && std::ssize(node.inputs) > proto.input_size()) return reads;  // it was inlined
  for (ImportFinding& finding : survey_bodies(proto, scope, functions_, source_)) {
    findings_.add_for_node(next_node(), std::move(finding));
  }
  const std::vector<std::string_view> names = names_read(proto);
  for (size_t i = proto.input_size(); i < names.size(); ++i) {
    if (const std::string name(names[i]); scope.find(name) != nullptr) reads.push_back(use(scope, name));
  }
  return reads;
}

TensorId Importer::declared_tensor(const std::string& name) {
  const auto found = declared_.find(name);
  if (found == declared_.end()) return {};
  const std::optional<DType> dtype = describe_onnx_type(found->second->tensor_type().elem_type()).dtype;
  const std::optional<Shape> shape = static_shape(*found->second);
  return dtype && shape ? builder_.add({"opaque", *dtype, dims_of(*shape), flow::Given{}}).id : TensorId();
}

void Importer::add_operator(GraphNode node, const NodeProto& proto, Scope& scope) {
  std::optional<Results> results;
  while (!results && node.unsupported.empty() && !has_unknown_input(node)) {
    try {
      results = lower(node, proto, scope);
    } catch (const ValueNeeded& needed) {
      obtain(needed, "a shape or setting", node);
    } catch (const UnknownResults&) {
      break;
    } catch (const SizesChange& change) {
      lessons_.changing[&proto].insert(change.sizes.begin(), change.sizes.end());
      throw ImportAgain{};
    } catch (const UserError& error) {
      if (error.kind() != UserError::Kind::Unsupported) fail("{}: {}", place_, error.what());
      node.unsupported = error.what();
    }
  }
  if (!results && model_.unbound.empty()) offer_constants(node, proto);
  finish_node(std::move(node), proto, scope, std::move(results));
}

Importer::Results Importer::lower(GraphNode& node, const NodeProto& proto, const Scope& scope) {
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
  // A node with graphs comes after their nodes, so it has no position yet.
  builder_.set_origins(is_control_node(node.op) ? std::vector<int>() : std::vector{next_node()});
  // What goes into a container or comes out of one keeps its type.
  OpContext context(
      builder_, model_.notices, static_cast<int>(std::min<int64_t>(scope.opset, kNewestOpset)), node.attributes,
      with_containers != nullptr ? inputs : storage_types_.widened(builder_, node, inputs), std::move(wanted));
  std::vector<TensorId> data;
  for (const auto& entry : data_) data.push_back(entry.first);
  context.set_data(std::move(data));
  std::optional<Container> made;
  if (is_control_node(node.op)) {
    lower_with_graphs(node, proto, scope, context);
  } else if (with_containers != nullptr) {
    made = with_containers(context, inputs.empty() ? nullptr : container(node.inputs.front()));
  } else {
    operator_of(proto)->lower(context);
  }
  if (scope.opset > kNewestOpset) accept_newer_opset(context, scope.opset);
  if (made) return {.containers = {std::move(*made)}};
  if (with_containers != nullptr) return {context.outputs()};
  return {storage_types_.narrowed(builder_, node, inputs, context.outputs())};
}

void Importer::obtain(const ValueNeeded& needed, std::string_view what, GraphNode& node) {
  const std::optional<Lack> lack = needed_.obtain(needed.tensor, what);
  if (!lack) return;
  if (needed.may_be_data && (options_.values_are_samples || !lack->is_light)) {
    data_.emplace(needed.tensor, *lack);
  } else {
    report(*lack, node);
  }
}

void Importer::report(const Lack& lack, GraphNode& node) {
  node.unsupported = node.unsupported.empty() ? lack.reason : node.unsupported + "; and " + lack.reason;
  findings_.add_inputs_to_fix(next_node(), lack.inputs_to_fix);
  will_restart_ |= !lack.inputs_to_fix.empty();
}

void Importer::offer_constants(GraphNode& node, const NodeProto& proto) {
  for (const ValueId input : std::span(node.inputs).first(proto.input_size())) {
    const auto found = input.valid() ? data_.find(model_.graph[input].tensor) : data_.end();
    if (found != data_.end() && found->second.has_advice) report(found->second, node);
  }
}

ImportAttempt attempt_import(const ImportJob& job, const BoundInputs& inputs, std::vector<Size> assumed) {
  for (Lessons lessons;;) {
    try {
      return Importer(job, lessons).run(inputs, assumed);
    } catch (const LowEnd& found) {
      lessons.low_ends.push_back(found);
    } catch (const ImportAgain&) {
      continue;
    }
  }
}

}  // namespace tilesmith
