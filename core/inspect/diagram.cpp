#include "inspect/diagram.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "compute/printer.h"
#include "inspect/model_facts.h"
#include "inspect/units.h"

namespace tilesmith {
namespace {

using Kind = Diagram::Node::Kind;

int add(Diagram& diagram, Diagram::Node node) {
  diagram.nodes.push_back(std::move(node));
  return static_cast<int>(diagram.nodes.size()) - 1;
}

std::string type_text(DType dtype, const Dims& shape) {
  return fmt::format("{}[{}]", to_string(dtype), dims_text(shape));
}

std::string type_text(const Tensor& tensor) { return type_text(tensor.dtype, tensor.dims()); }

Diagram::Node node_of(const ImportedModel& model, const Program& program, int position) {
  const GraphNode& node = model.graph.nodes[position];
  return {.title = node.op,
          .detail = node.name,
          .attributes = node_facts(model, node),
          .unsupported = node.unsupported,
          .origin = position,
          .fallback = fallback_reason(program, position),
          .names = node_names(model, node)};
}

bool is_folded(const ImportedModel& model, const GraphNode& node) {
  return node.unsupported.empty() &&
         std::ranges::all_of(node.outputs, [&](ValueId value) { return !value.valid() || model.is_constant(value); });
}

// Empty for a branch.
std::string trips_text(const FlowControl& control, const GraphNode& node, const SizeValues& sizes) {
  for (int block = node.block - 1; block >= 0; --block) {
    const auto* entry = std::get_if<ending::Enter>(&control.blocks[block].ending);
    if (entry == nullptr) continue;
    if (!entry->trips) return "";
    const Size& trips = *entry->trips;
    const bool has_values = trips.is_fixed() || trips.variables().back().number < std::ssize(sizes);
    const int64_t count = has_values ? trips.at(sizes) : trips.typical();
    return fmt::format("{}{} trip{}", control.has_inner_variable(trips) ? "about " : "", count, count == 1 ? "" : "s");
  }
  return "";
}

void link_calls(Diagram& diagram, const Program& program, const std::map<int, int>& positions) {
  for (size_t call = 0; call < program.calls.size(); ++call) {
    const std::string& key = program.task(program.calls[call].task).key;
    for (const int origin : program.calls[call].origins) {
      const auto found = positions.find(origin);
      if (found == positions.end()) continue;
      Diagram::Node& node = diagram.nodes[found->second];
      node.calls.push_back(static_cast<int>(call));
      if (std::ranges::find(node.tasks, key) == node.tasks.end()) node.tasks.push_back(key);
    }
  }
}

Diagram::Node node_of(const Task& task, int call) {
  Diagram::Node node{
      .title = task.name, .detail = fmt::to_string(fmt::join(task.ops, ", ")), .tasks = {task.key}, .calls = {call}};
  node.attributes = {
      {"Work", flops_text(task.dag.flops())}, {"Weight", fmt::to_string(task.weight)}, {"Key", task.key}};
  for (const TensorId argument : task.dag.arguments()) {
    const Tensor& tensor = task.dag.tensor(argument);
    node.attributes.push_back({tensor.name, type_text(tensor)});
  }
  return node;
}

Diagram::Node node_of(const Tensor& tensor, Kind kind) {
  std::vector<std::string> strides;
  for (const Size& stride : tensor.steps()) strides.push_back(stride.text());
  return {kind,
          tensor.name,
          type_text(tensor),
          {{"Strides", fmt::to_string(fmt::join(strides, ", "))},
           {"Size", bytes_text(static_cast<double>(tensor.span_bytes()))}}};
}

}  // namespace

Diagram imported_diagram(const ImportedModel& model, const Program& program, const SizeValues& sizes) {
  const Graph& graph = model.graph;
  Diagram diagram;
  std::map<ValueId, int> sources;
  std::map<int, int> positions;  // of the graph's nodes that are drawn
  const auto connect = [&](ValueId value, int to) {
    if (const auto from = sources.find(value); from != sources.end()) {
      diagram.edges.push_back({from->second, to, model.type_text(value)});
    }
  };
  for (const ValueId input : graph.inputs) {
    sources[input] = add(diagram, {Kind::Input, graph[input].name, model.type_text(input)});
  }
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const GraphNode& node = graph.nodes[index];
    if (is_folded(model, node)) continue;
    const int position = positions[static_cast<int>(index)] =
        add(diagram, node_of(model, program, static_cast<int>(index)));
    for (const ValueId input : std::set(node.inputs.begin(), node.inputs.end())) connect(input, position);
    for (const ValueId output : node.outputs) {
      if (output.valid()) sources[output] = position;
    }
    const int first = positions.lower_bound(static_cast<int>(index) - node.body_nodes)->second;
    if (first == position) continue;
    const std::string trips = trips_text(model.flow.control, node, sizes);
    if (!trips.empty()) diagram.nodes[position].attributes.push_back({"Runs", trips});
    diagram.bodies.push_back({first, position + 1, trips.empty() ? node.op : node.op + ", " + trips});
  }
  for (const ValueId output : graph.outputs) {
    connect(output, add(diagram, {Kind::Output, graph[output].name, model.type_text(output)}));
  }
  link_calls(diagram, program, positions);
  return diagram;
}

Diagram fused_diagram(const Program& program) {
  Diagram diagram;
  std::map<BufferId, std::map<int, std::string>> writers;  // each with the type of what it writes
  const auto add_port = [&](BufferId id, Kind kind) {
    const Buffer& buffer = program.buffer(id);
    return add(diagram, {kind, buffer.name, type_text(buffer.dtype, buffer.dims())});
  };
  const auto connect = [&](const std::map<int, std::string>& sources, int to) {
    for (const auto& [from, label] : sources) diagram.edges.push_back({from, to, label});
  };
  std::vector<BufferId> inputs = program.inputs;
  std::vector<BufferId> outputs = program.outputs;
  for (const ProgramState& state : program.states) {
    inputs.push_back(state.past);
    outputs.push_back(state.present);
  }
  for (const BufferId input : inputs) {
    const int position = add_port(input, Kind::Input);
    writers[input][position] = diagram.nodes[position].detail;
  }
  for (size_t index = 0; index < program.calls.size(); ++index) {
    const Call& call = program.calls[index];
    const Task& task = program.task(call.task);
    const std::vector<TensorId> arguments = task.dag.arguments();
    std::map<int, std::string> read;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Tensor& tensor = task.dag.tensor(arguments[i]);
      std::map<int, std::string>& sources = writers[call.arguments[i].buffer];
      if (tensor.role == Role::Output || sources.empty()) continue;
      // A wire from each writer to each reader would hide a graph whose concatenations nest, as DenseNet's do.
      if (sources.size() > 1) {
        const int joint = add(diagram, {Kind::Constant, "joined in place"});
        connect(sources, joint);
        sources = {{joint, type_text(tensor)}};
      }
      read.emplace(sources.begin()->first, type_text(tensor));
    }
    const int position = add(diagram, node_of(task, static_cast<int>(index)));
    connect(read, position);
    for (const Fallback& fallback : program.fallbacks) {
      if (std::ranges::count(call.origins, fallback.node) > 0) diagram.nodes.back().fallback = fallback.reason;
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Tensor& tensor = task.dag.tensor(arguments[i]);
      if (tensor.role == Role::Output) writers[call.arguments[i].buffer][position] = type_text(tensor);
    }
  }
  for (const BufferId output : outputs) connect(writers[output], add_port(output, Kind::Output));
  return diagram;
}

Diagram task_diagram(const Task& task) {
  const Dag& dag = task.dag;
  Diagram diagram;
  std::vector<std::vector<int>> writers(dag.tensors.size());
  const auto connect = [&](TensorId tensor, int to) {
    for (const int from : writers[tensor.index()]) diagram.edges.push_back({from, to, type_text(dag.tensor(tensor))});
  };
  for (size_t t = 0; t < dag.tensors.size(); ++t) {
    const Role role = dag.tensors[t].role;
    if (role == Role::Output || role == Role::Temporary) continue;
    writers[t].push_back(add(diagram, node_of(dag.tensors[t], role == Role::Input ? Kind::Input : Kind::Constant)));
  }
  for (const Stage& stage : dag.stages) {
    Diagram::Node node{.title = stage.name, .detail = to_text(dag, stage)};
    node.attributes.push_back({"Result", type_text(dag.tensor(stage.store.tensor))});
    if (stage.reducer) node.attributes.push_back({"Reduced in", std::string(to_string(stage.body.dtype()))});
    for (const Axis& axis : stage.axes) {
      node.attributes.push_back(
          {"axis " + axis.name, fmt::format("{}{}", axis.size(), axis.reduction ? ", reduced" : "")});
    }
    const int position = add(diagram, std::move(node));
    std::set<TensorId> read;
    for (const Load* load : stage.loads()) read.insert(load->access.tensor);
    for (const TensorId tensor : read) connect(tensor, position);
    writers[stage.store.tensor.index()].push_back(position);
  }
  for (const TensorId argument : dag.arguments()) {
    if (dag.tensor(argument).role == Role::Output)
      connect(argument, add(diagram, node_of(dag.tensor(argument), Kind::Output)));
  }
  return diagram;
}

}  // namespace tilesmith
