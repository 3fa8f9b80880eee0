#include "tasks/extract.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "compute/dag_json.h"
#include "passes/patterns.h"
#include "passes/sensitivity.h"
#include "passes/views.h"
#include "tasks/exposed.h"
#include "tasks/group_task.h"

namespace tilesmith {
namespace {

// In an incomplete model, whatever a node that was not lowered reads stands in for the outputs beyond it.
void add_frontier(const ImportedModel& model, Dataflow& flow) {
  const Graph& graph = model.graph;
  const auto is_unknown = [&](ValueId value) { return value.valid() && !graph[value].tensor.valid(); };
  std::set<ValueId> added;
  for (const GraphNode& node : graph.nodes) {
    if (node.unsupported.empty() && std::ranges::none_of(node.inputs, is_unknown)) continue;
    for (const ValueId input : node.inputs) {
      if (!input.valid() || is_unknown(input) || !added.insert(input).second) continue;
      flow.outputs.push_back({graph[input].name, graph[input].tensor});
    }
  }
  std::erase_if(flow.outputs, [&](const FlowPort& port) {
    return !port.tensor.valid() || flow[port.tensor].as<flow::Given>() != nullptr ||
           flow[port.tensor].as<flow::Fixed>() != nullptr || flow[view_base(flow, port.tensor)].keeps_narrow;
  });
}

// By result: the tasks that gain by flushing subnormals, and need none.
std::set<TensorId> flushing_tasks(const PlannedFlow& planned, const ValueFacts& facts) {
  const std::vector<bool> needs = needing_subnormals(planned.flow, facts);
  std::set<TensorId> results;
  for (size_t t = 0; t < needs.size(); ++t) {
    if (gains_by_flushing(planned.flow.tensors[t], facts)) results.insert(planned.fusion.result_of[t]);
  }
  for (size_t t = 0; t < needs.size(); ++t) {
    if (needs[t]) results.erase(planned.fusion.result_of[t]);
  }
  return results;
}

// By result: the tasks with a convolution whose exact sums reach a step, as a blur's do when they are cast to bytes.
std::set<TensorId> exact_convolutions(const PlannedFlow& planned, const ValueFacts& facts) {
  const std::vector<Stake> stakes = last_bit_stakes(planned.flow, facts);
  std::set<TensorId> results;
  for (size_t t = 0; t < stakes.size(); ++t) {
    const FlowTensor& tensor = planned.flow.tensors[t];
    if (stakes[t] == Stake::Jump && tensor.channels_last && is_contraction(tensor) &&
        must_stay_exact(planned.flow, tensor, Stake::Jump)) {
      results.insert(planned.fusion.result_of[t]);
    }
  }
  return results;
}

// Winograd multiplies by fractions, and only takes constant weights. So those that mix channels over a window are
// passed as inputs, and no schedule of the task, from any store, can use it.
void rule_out_winograd(Dag& dag) {
  for (Tensor& tensor : dag.tensors) {
    const Shape& shape = tensor.shape;
    const bool is_window =
        shape.size() > 2 && shape[0] > 1 && shape[1] > 1 && element_count(shape) > shape[0] * shape[1];
    if (tensor.role == Role::Constant && tensor.dtype == DType::Float32 && is_window) tensor.role = Role::Input;
  }
}

// With the model's named values watched.
Dataflow flow_to_plan(const ImportedModel& model, const std::vector<std::string>& extra_outputs) {
  Dataflow flow = model.flow;
  std::unordered_map<std::string_view, TensorId> named;
  for (const GraphValue& value : model.graph.values) {
    if (value.tensor.valid() && named.emplace(value.name, value.tensor).second) {
      flow.watched.push_back({value.name, value.tensor});
    }
  }
  if (!model.is_complete()) add_frontier(model, flow);
  for (const std::string& name : extra_outputs) {
    if (!named.contains(name)) fail("{} has no value named '{}'", model.path, name);
    flow.outputs.push_back({name, named.at(name)});
  }
  return flow;
}

class ProgramWriter {
 public:
  ProgramWriter(const ImportedModel& model, const PlannedFlow& planned)
      : graph_(model.graph), planned_(planned), buffers_(planned.layout.storages.size()), program_{model.name} {
    for (const FlowPort& port : planned.flow.watched) names_.try_emplace(port.tensor, port.name);
  }

  Program write() {
    const Dataflow& flow = planned_.flow;
    for (const FlowPort& port : flow.inputs) {
      program_.inputs.push_back(add_buffer(location(port.tensor).storage, port.name, Buffer::Kind::Input));
    }
    for (size_t i = 0; i < flow.outputs.size(); ++i) {
      program_.outputs.push_back(add_buffer(StorageId(i), flow.outputs[i].name, Buffer::Kind::Output));
    }
    std::multimap<TensorId, const Copy*> copies;
    for (const Copy& copy : planned_.layout.copies) copies.emplace(copy.whole, &copy);
    const auto add_copies = [&](TensorId whole) {
      for (auto [copy, end] = copies.equal_range(whole); copy != end; ++copy)
        add_call(copy_task(planned_, *copy->second));
    };
    const ValueFacts facts(flow);
    const std::set<TensorId> flushing = flushing_tasks(planned_, facts);
    const std::set<TensorId> exact = exact_convolutions(planned_, facts);
    std::multimap<TensorId, const FlowCheck*> checks;
    for (const FlowCheck& indices : flow.checks) checks.emplace(indices.tensor, &indices);
    for (size_t t = 0; t < flow.tensors.size(); ++t) {
      if (planned_.fusion.is_result(TensorId(t))) {
        GroupTask group = group_task(planned_, TensorId(t));
        if (exact.contains(TensorId(t))) rule_out_winograd(group.dag);
        add_call(std::move(group));
        program_.calls.back().keeps_subnormals = !flushing.contains(TensorId(t));
      }
      add_copies(TensorId(t));
      for (auto [found, end] = checks.equal_range(TensorId(t)); found != end; ++found) add_check(*found->second);
    }
    add_copies(TensorId());
    for (const IndexCheck& waiting : waiting_checks_) program_.calls.back().checks.push_back(waiting);
    for (const auto& [node, reason] : flow.fallbacks) program_.fallbacks.push_back({node, reason});
    return std::move(program_);
  }

  // Each buffer that holds one of the values becomes an output.
  ExposedProgram write_exposing(const std::map<std::string, DType>& types) {
    ExposedProgram exposed{write()};
    std::vector<BufferId>& outputs = exposed.program.outputs;
    for (const FlowPort& port : planned_.flow.watched) {
      const auto& [storage, placement] = location(port.tensor);
      const BufferId id = types.contains(port.name) && storage.valid() ? buffers_[storage.index()] : BufferId();
      if (!id.valid()) continue;
      Buffer::Kind& kind = exposed.program.buffers[id.index()].kind;
      if (kind == Buffer::Kind::Temporary) {
        kind = Buffer::Kind::Output;
        outputs.push_back(id);
      }
      if (kind != Buffer::Kind::Output) continue;
      const size_t output = std::ranges::find(outputs, id) - outputs.begin();
      exposed.values.push_back({port.name, output, planned_.flow[port.tensor].shape, placement.strides,
                                placement.offset, is_signed_integer(types.at(port.name))});
    }
    return exposed;
  }

 private:
  const Location& location(TensorId id) const { return planned_.layout.locations[id.index()]; }

  BufferId add_buffer(StorageId storage, std::string name, Buffer::Kind kind) {
    const FlowTensor& tensor = planned_.flow[planned_.layout.storages[storage.index()]];
    program_.buffers.push_back({std::move(name), kind, tensor.dtype, tensor.shape});
    if (kind == Buffer::Kind::Constant) program_.buffers.back().value = tensor.as<flow::Fixed>()->value;
    return buffers_[storage.index()] = BufferId(program_.buffers.size() - 1);
  }

  BufferId buffer(StorageId storage) {
    if (buffers_.at(storage.index()).valid()) return buffers_[storage.index()];
    const TensorId id = planned_.layout.storages[storage.index()];
    const FlowTensor& tensor = planned_.flow[id];
    return add_buffer(storage, names_.contains(id) ? names_.at(id) : tensor.name,
                      tensor.as<flow::Fixed>() != nullptr ? Buffer::Kind::Constant : Buffer::Kind::Temporary);
  }

  // The indices are complete now, so the next call that uses their buffer checks them.
  void add_check(const FlowCheck& indices) {
    const GraphNode& node = graph_.nodes.at(indices.node);
    const bool by_output = node.name.empty() && !node.outputs.empty() && node.outputs[0].valid();
    const Location& place = location(indices.tensor);
    waiting_checks_.push_back(
        {fmt::format("the {} node '{}'", node.op, by_output ? graph_[node.outputs[0]].name : node.name),
         {buffer(place.storage), place.placement.offset},
         planned_.flow[indices.tensor].shape,
         place.placement.strides,
         indices.allowed});
  }

  void add_call(GroupTask group) {
    std::string key = structural_key(group.dag);
    const auto [known, is_new] = tasks_.try_emplace(key, program_.tasks.size());
    if (is_new) {
      if (const std::optional<Refusal> fault = verify(group.dag)) broken(group.name + ": " + fault->reason);
      const int namesakes = ++name_counts_[group.name];
      Task task{std::move(key), namesakes == 1 ? group.name : fmt::format("{} ({})", group.name, namesakes),
                std::move(group.dag)};
      for (const int node : group.origins) task.ops.push_back(graph_.nodes.at(node).op);
      program_.tasks.push_back(std::move(task));
    }
    ++program_.tasks[known->second.index()].weight;
    Call call{.task = known->second, .origins = std::move(group.origins)};
    for (const Location& argument : group.arguments) {
      call.arguments.push_back({buffer(argument.storage), argument.placement.offset});
    }
    std::erase_if(waiting_checks_, [&](const IndexCheck& waiting) {
      const bool uses = std::ranges::count(call.arguments, waiting.indices.buffer, &Argument::buffer) > 0;
      if (uses) call.checks.push_back(waiting);
      return uses;
    });
    program_.calls.push_back(std::move(call));
  }

  const Graph& graph_;
  const PlannedFlow& planned_;
  std::vector<BufferId> buffers_;  // by storage, once something uses it
  Program program_;
  std::vector<IndexCheck> waiting_checks_;
  std::map<TensorId, std::string> names_;
  std::unordered_map<std::string, TaskId> tasks_;  // by key
  std::unordered_map<std::string, int> name_counts_;
};

PlannedFlow planned_flow(const ImportedModel& model, const ExtractOptions& options) {
  return plan_flow(flow_to_plan(model, options.extra_outputs), options.fuse, options.precision);
}

}  // namespace

Program extract_program(const ImportedModel& model, const ExtractOptions& options) {
  const PlannedFlow planned = planned_flow(model, options);
  return ProgramWriter(model, planned).write();
}

ExposedProgram extract_exposed(const ImportedModel& model, const ExtractOptions& options,
                               const std::vector<std::string>& names) {
  const PlannedFlow planned = planned_flow(model, options);
  std::map<std::string, DType> types;
  for (const GraphValue& value : model.graph.values) {
    if (value.tensor.valid() && std::ranges::count(names, value.name) > 0) {
      types.emplace(value.name, model.flow[value.tensor].dtype);
    }
  }
  return ProgramWriter(model, planned).write_exposing(types);
}

std::vector<std::string> observable_values(const ImportedModel& model) {
  const PlannedFlow planned = plan_flow(flow_to_plan(model, {}), true);
  std::set<std::string_view> outputs;
  for (const FlowPort& port : planned.flow.outputs) outputs.insert(port.name);
  std::vector<std::string> names;
  for (const FlowPort& port : planned.flow.watched) {
    const TensorId base = view_base(planned.flow, port.tensor);
    const bool stored = planned.fusion.is_result(base) || planned.flow[base].as<flow::Joined>() != nullptr;
    if (stored && !outputs.contains(port.name)) names.push_back(port.name);
  }
  return names;
}

}  // namespace tilesmith
