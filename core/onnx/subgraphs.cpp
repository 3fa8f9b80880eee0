// The nodes that have graphs or call functions. Those whose course is known are inlined, and the rest go to
// onnx/control_nodes.h.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "onnx/walk.h"

namespace tilesmith {
namespace {

using onnx::AttributeProto;

constexpr int64_t kMostWrittenTrips = 1 << 12;

}  // namespace

void Importer::lower_with_graphs(GraphNode& node, const NodeProto& proto, const Scope& scope, OpContext& context) {
  const int first_node = next_node();
  const auto graph = [&](const std::string& name) -> const GraphProto& {
    const AttributeProto* attribute = scope.attributes_of(proto)[name];
    if (attribute == nullptr || !attribute->has_g()) fail("it lacks its {}", name);
    return attribute->g();
  };
  const auto add = [&](const GraphProto& body, const std::vector<Array>& inputs) {
    if (node.block < 0) node.block = static_cast<int>(model_.flow.control.blocks.size()) - 1;
    std::vector<ValueId> results;
    // No tensor that a body adds may be read outside it.
    const StorageTypes outside = storage_types_;
    const auto leave = [&] {
      storage_types_ = outside;
      node.body_nodes = next_node() - first_node;
      node.inputs.insert(node.inputs.end(), results.begin(), results.end());
      if (node.op != "If") context.set_origins({next_node()});
      enter(node.op, proto, scope);
    };
    try {
      results = add_body(body, scope.for_subgraph(), values_of(body, scope, inputs));
    } catch (const UserError& error) {
      model_.notices.push_back(fmt::format("runs that enter a graph of {} are refused: {}", node.op, error.what()));
      leave();
      throw;
    }
    leave();
    return arrays_of(results);
  };
  lower_control_node(node.op, context, {graph, add, lessons_.changing[&proto]});
}

std::vector<ValueId> Importer::values_of(const GraphProto& body, const Scope& scope, const std::vector<Array>& arrays) {
  std::vector<ValueId> values;
  for (const Array& array : arrays) {
    model_.graph.values.push_back({scope.prefix + body.input(static_cast<int>(values.size())).name(), array.id});
    values.emplace_back(model_.graph.values.size() - 1);
  }
  return values;
}

std::vector<Array> Importer::arrays_of(const std::vector<ValueId>& values) const {
  std::vector<Array> arrays;
  for (const ValueId value : values) {
    if (containers_.contains(value)) unsupported("a sequence or optional that a run chooses or repeats");
    if (!value.valid() || is_unknown(value)) throw UnknownResults{};
    arrays.push_back(builder_.array(model_.graph[value].tensor));
  }
  return arrays;
}

std::vector<ValueId> Importer::add_body(const GraphProto& body, Scope inner, const std::vector<ValueId>& inputs) {
  for (int i = 0; i < std::ssize(inputs); ++i) inner.values[body.input(i).name()] = inputs[i];
  add_graph(body, inner);
  std::vector<ValueId> results;
  for (const auto& output : body.output()) results.push_back(use(inner, output.name()));
  return results;
}

bool Importer::is_decided_by_runs(const Size& value) const {
  return builder_.is_from_data(value) && !builder_.holds(equal(value, 0)) && !builder_.holds(1 - equal(value, 0));
}

void Importer::add_if(const NodeProto& proto, Scope& scope) {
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
  if (condition.valid() && of_sizes.empty()) obtain({condition, true}, "a condition", node);
  const bool is_open = of_sizes.empty() ? data_.contains(condition) : is_decided_by_runs(of_sizes[0]);
  if (is_open) return add_operator(std::move(node), proto, scope);
  if (!condition.valid() || !node.unsupported.empty()) return finish_node(std::move(node), proto, scope);
  const bool holds = of_sizes.empty() ? builder_.known(builder_.array(condition)).value().real_at(0) != 0
                                      : !builder_.decide(equal(of_sizes[0], 0));
  const AttributeProto* branch = scope.attributes_of(proto)[holds ? "then_branch" : "else_branch"];
  if (branch == nullptr) fail("the If node '{}' lacks a branch", scope.label(proto));
  const size_t first_value = model_.graph.values.size();
  pass_out(proto, scope, add_body(branch->g(), scope.for_subgraph(), {}), first_value);
  for (const std::string& name : proto.output()) {
    if (!name.empty()) findings_.add_dependence(*scope.find(name), node.inputs[0]);
  }
}

bool Importer::reads_container(const NodeProto& proto, const Scope& scope) const {
  return std::ranges::any_of(names_read(proto), [&](std::string_view name) {
    const ValueId* value = scope.find(std::string(name));
    return value != nullptr && containers_.contains(*value);
  });
}

std::optional<double> Importer::setting_of(ValueId value, GraphNode& node) {
  const TensorId tensor = model_.graph[value].tensor;
  if (!tensor.valid()) return std::nullopt;
  if (model_.flow[tensor].size() != 1) fail("{}: its limit and its condition must be single values", place_);
  obtain({tensor}, "a loop over sequences, with a number of trips", node);
  return node.unsupported.empty() ? std::optional(builder_.known(builder_.array(tensor))->real_at(0)) : std::nullopt;
}

void Importer::add_written_loop(const NodeProto& proto, Scope& scope) {
  GraphNode node = read_node(proto, scope);
  if (!node.unsupported.empty() || has_unknown_input(node)) return finish_node(std::move(node), proto, scope);
  const AttributeProto* attribute = scope.attributes_of(proto)["body"];
  const int given = proto.input_size();
  if (attribute == nullptr || given < 2 || attribute->g().input_size() != given ||
      attribute->g().output_size() != proto.output_size() + 1 || proto.output_size() < given - 2 ||
      !std::all_of(node.inputs.begin() + 2, node.inputs.end(), [](ValueId value) { return value.valid(); })) {
    fail("{} differs from its body in its inputs or outputs", place_);
  }
  const GraphProto& body = attribute->g();
  std::vector<ValueId> carried(node.inputs.begin() + 2, node.inputs.end());
  std::vector<std::vector<ValueId>> collected(proto.output_size() - carried.size());
  const std::optional<double> most = node.inputs[0].valid() ? setting_of(node.inputs[0], node) : HUGE_VAL;
  std::optional<double> goes_on = node.inputs[1].valid() ? setting_of(node.inputs[1], node) : 1;
  for (int64_t trip = 0; most && static_cast<double>(trip) < *most && goes_on.value_or(0) != 0; ++trip) {
    if (trip == kMostWrittenTrips) node.unsupported = fmt::format("over {} trips with sequences", trip);
    if (!node.unsupported.empty()) break;
    Scope inner = scope.for_subgraph();
    inner.prefix = fmt::format("{}/{}/", scope.label(proto), trip);
    std::vector<ValueId> inputs = values_of(body, inner, counter_and_condition(builder_, body, trip));
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const std::vector<ValueId> results = add_body(body, std::move(inner), inputs);
    if (std::ranges::count(results, ValueId()) > 0) fail("a result of the body of '{}' is missing", scope.label(proto));
    node.inputs.insert(node.inputs.end(), results.begin(), results.end());
    std::copy_n(results.begin() + 1, carried.size(), carried.begin());
    for (size_t c = 0; c < collected.size(); ++c) collected[c].push_back(results[1 + carried.size() + c]);
    goes_on = setting_of(results[0], node);
  }
  const auto is_unusable = [&](const auto& list) { return list.empty() || containers_.contains(list.front()); };
  if (node.unsupported.empty() && std::ranges::any_of(collected, is_unusable)) {
    node.unsupported = "a loop over sequences, with a scan output of no tensors";
  }
  if (!node.unsupported.empty() || has_unknown_input(node)) return finish_node(std::move(node), proto, scope);
  enter(node.op, proto, scope);
  finish_node(std::move(node), proto, scope, results_of(carried, collected));
}

Importer::Results Importer::results_of(const std::vector<ValueId>& carried,
                                       const std::vector<std::vector<ValueId>>& collected) {
  builder_.set_origins({next_node()});
  Results results;
  for (const ValueId value : carried) {
    const Container* held = container(value);
    results.arrays.push_back(held != nullptr ? std::nullopt : std::optional(arrays_of({value}).front()));
    results.containers.push_back(held != nullptr ? *held : Container());
  }
  for (const std::vector<ValueId>& values : collected) {
    std::vector<Array> parts = arrays_of(values);
    for (Array& part : parts) {
      part.shape.insert(part.shape.begin(), 1);
      part = builder_.reshape(builder_.array(part.id), part.shape);
    }
    results.arrays.emplace_back(builder_.concat(parts, 0));
  }
  return results;
}

void Importer::add_map(const NodeProto& proto, Scope& scope) {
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

ValueId Importer::element_of(ValueId sequence, size_t position, std::string name) {
  const ValueId element(model_.graph.values.size());
  model_.graph.values.push_back({std::move(name), containers_.at(sequence).elements[position]});
  findings_.add_dependence(element, sequence);
  return element;
}

void Importer::add_call(const NodeProto& proto, const Functions::Function& function, Scope& scope) {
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

void Importer::pass_out(const NodeProto& proto, Scope& scope, const std::vector<ValueId>& results, size_t first_value) {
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
      model_.graph.nodes.push_back({.op = "Identity", .inputs = {results[i]}, .outputs = {copy}});
    }
  }
}

}  // namespace tilesmith
