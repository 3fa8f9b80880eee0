#include "tasks/case_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "compute/dag_json.h"
#include "compute/varying.h"
#include "passes/patterns.h"
#include "passes/sensitivity.h"
#include "tasks/control_plan.h"

namespace tilesmith {
namespace {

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

// By result: the tasks with a product whose exact sums reach a step, as a blur's do when they are cast to bytes. With
// each, whether a convolution is among those.
std::map<TensorId, bool> exact_products(const PlannedFlow& planned, const ValueFacts& facts) {
  const std::vector<Stake> stakes = last_bit_stakes(planned.flow, facts);
  std::map<TensorId, bool> results;
  for (size_t t = 0; t < stakes.size(); ++t) {
    const FlowTensor& tensor = planned.flow.tensors[t];
    if (stakes[t] == Stake::Jump && is_contraction(tensor) && must_stay_exact(planned.flow, tensor, Stake::Jump)) {
      results[planned.fusion.result_of[t]] |= tensor.channels_last;
    }
  }
  return results;
}

// Winograd multiplies by fractions, and only takes constant weights. So those that mix channels over a window are
// passed as inputs, and no schedule of the task, from any store, can use it. Keys depend on this, so any other weights
// stay constants, and rely on Dag::needs_exact_sums.
void rule_out_winograd(Dag& dag) {
  for (Tensor& tensor : dag.tensors) {
    const Shape& shape = tensor.shape;
    const bool is_window =
        shape.size() > 2 && shape[0] > 1 && shape[1] > 1 && element_count(shape) > shape[0] * shape[1];
    if (tensor.role == Role::Constant && tensor.dtype == DType::Float32 && is_window) tensor.role = Role::Input;
  }
}

std::string first_output(const Graph& graph, const GraphNode& node) {
  return !node.outputs.empty() && node.outputs[0].valid() ? graph[node.outputs[0]].name : "";
}

std::vector<int> nodes_in(const Graph& main, const Graph& graph) {
  std::vector<int> positions(graph.nodes.size());
  std::iota(positions.begin(), positions.end(), 0);
  if (&graph == &main) return positions;
  std::multimap<std::tuple<std::string, std::string, std::string>, int> unmatched;
  for (int n = 0; n < std::ssize(main.nodes); ++n) {
    unmatched.emplace(std::tuple(main.nodes[n].op, main.nodes[n].name, first_output(main, main.nodes[n])), n);
  }
  for (int& position : positions) {
    const GraphNode& node = graph.nodes[position];
    const auto [first, end] = unmatched.equal_range({node.op, node.name, first_output(graph, node)});
    position = first != end ? unmatched.extract(first).mapped() : -1;
  }
  return positions;
}

// Cases differ in their variables' typical values, even where the ranges are the same.
std::string family_key(const Dag& dag) {
  SizeValues lows;
  for (const SizeVariable& variable : size_variables(dag)) {
    lows.resize(variable.number);
    lows.push_back(variable.low);
  }
  return lows.empty() ? structural_key(dag) : structural_key(tuned_at(dag, lows));
}

}  // namespace

std::vector<BufferId> CaseWriter::write(int size_case, const Graph& graph, const PlannedFlow& planned,
                                        BlockPorts* ports) {
  const Dataflow& flow = planned.flow;
  const size_t storages = planned.layout.storages.size();
  if (&graph != current_.graph) main_nodes_ = nodes_in(main_, graph);
  current_ = {size_case, &graph, &planned, ports, std::vector<BufferId>(storages), Dims(storages)};
  for (const FlowPort& port : flow.watched) current_.names.try_emplace(port.tensor, port.name);
  // A branch's initializers come after the nodes of its condition, and may have the names of another branch's.
  for (const GraphValue& value : graph.values) {
    if (value.producer >= 0) break;
    weights_.try_emplace(value.name);
  }
  for (size_t i = 0; i < flow.inputs.size(); ++i) {
    bind(planned.layout.locations[flow.inputs[i].tensor.index()].storage,
         ports != nullptr ? ports->inputs[i] : Argument{BufferId(i)});
  }
  // Second, since the past of a state that grows lies in its output.
  for (size_t i = 0; i < flow.outputs.size(); ++i) {
    bind(StorageId(i), ports != nullptr ? ports->outputs[i] : Argument{BufferId(flow.inputs.size() + i)});
  }

  const size_t earlier_calls = program_.calls.size();
  add_calls();
  if (program_.calls.size() > earlier_calls) {
    std::ranges::move(current_.waiting_checks, std::back_inserter(program_.calls.back().checks));
  }
  for (const auto& [own, reason] : flow.fallbacks) {
    const int node = main_nodes_.at(own);
    if (node >= 0 && std::ranges::count(program_.fallbacks, node, &Fallback::node) == 0) {
      program_.fallbacks.push_back({node, reason});
    }
  }
  return std::move(current_.buffers);
}

void CaseWriter::bind(StorageId storage, const Argument& place) {
  current_.buffers[storage.index()] = place.buffer;
  current_.starts[storage.index()] = place.start();
}

void CaseWriter::add_calls() {
  const PlannedFlow& planned = *current_.planned;
  std::multimap<TensorId, const Copy*> copies;
  for (const Copy& copy : planned.layout.copies) copies.emplace(copy.whole, &copy);
  const auto add_copies = [&](TensorId whole) {
    for (auto [copy, end] = copies.equal_range(whole); copy != end; ++copy) add_call(copy_task(planned, *copy->second));
  };
  const ValueFacts facts(planned.flow);
  const std::set<TensorId> flushing = flushing_tasks(planned, facts);
  const std::map<TensorId, bool> exact = exact_products(planned, facts);
  std::multimap<TensorId, const FlowCheck*> checks;
  for (const FlowCheck& indices : planned.flow.checks) checks.emplace(indices.tensor, &indices);
  for (size_t t = 0; t < planned.flow.tensors.size(); ++t) {
    if (planned.fusion.is_result(TensorId(t))) {
      GroupTask group = group_task(planned, TensorId(t));
      const bool is_exact = exact.contains(TensorId(t));
      if (is_exact && exact.at(TensorId(t))) rule_out_winograd(group.dag);
      add_call(std::move(group));
      program_.tasks[program_.calls.back().task.index()].dag.needs_exact_sums |= is_exact;
      program_.calls.back().keeps_subnormals = !flushing.contains(TensorId(t));
    }
    add_copies(TensorId(t));
    for (auto [found, end] = checks.equal_range(TensorId(t)); found != end; ++found) add_check(*found->second);
  }
  add_copies(TensorId());
}

BufferId CaseWriter::buffer(StorageId storage) {
  BufferId& known = current_.buffers.at(storage.index());
  if (known.valid()) return known;
  const TensorId id = current_.planned->layout.storages[storage.index()];
  const FlowTensor& tensor = current_.planned->flow[id];
  const auto* fixed = tensor.as<flow::Fixed>();
  const bool is_named = current_.names.contains(id);
  const std::string& name = is_named ? current_.names.at(id) : tensor.name;
  const auto weights = fixed != nullptr && is_named ? weights_.find(name) : weights_.end();
  if (weights != weights_.end() && weights->second.valid()) return known = weights->second;

  known = BufferId(program_.buffers.size());
  if (weights != weights_.end()) weights->second = known;
  Buffer& added =
      program_.buffers.emplace_back(Buffer{name, Buffer::Kind::Temporary, tensor.dtype, bound_shape(tensor.shape)});
  if (fixed != nullptr) {
    added.kind = Buffer::Kind::Constant;
    added.value = fixed->value;
  } else if (!is_fixed(tensor.shape)) {
    added.varying = tensor.shape;
  }
  return known;
}

Argument CaseWriter::argument(const Location& location) {
  const Size start = location.placement.offset + current_.starts.at(location.storage.index());
  return start.is_fixed() ? Argument{buffer(location.storage), start.fixed()}
                          : Argument{buffer(location.storage), 0, start};
}

// The indices are complete now, so the next call that uses their buffer checks them.
void CaseWriter::add_check(const FlowCheck& indices) {
  const GraphNode& node = current_.graph->nodes.at(indices.node);
  const Location& place = current_.planned->layout.locations[indices.tensor.index()];
  const Dims& shape = current_.planned->flow[indices.tensor].shape;
  const Dims& strides = place.placement.strides;
  const Dims allowed{indices.low, indices.high};
  IndexCheck added{
      fmt::format("the {} node '{}'", node.op, node.name.empty() ? first_output(*current_.graph, node) : node.name),
      argument(place),
      bound_shape(shape),
      bound_shape(strides),
      {indices.low.low(), indices.high.high()}};
  if (!is_fixed(shape) || !is_fixed(strides) || !is_fixed(allowed)) {
    added.varying_shape = shape;
    added.varying_strides = strides;
    added.varying_allowed = allowed;
  }
  current_.waiting_checks.push_back(std::move(added));
}

// A run skips a call whose result data leaves empty. By the rules of graph/control.h no other axis is empty then, but a
// kernel would not survive a pass that broke them, so runs make sure.
Size CaseWriter::has_work(const Dag& dag) {
  const auto may_vanish = [&](const Size& size) { return size.low() < 1 && has_inner_variable(program_, size); };
  const Dims result = dag.tensor(dag.arguments().back()).dims();
  Size when = 1;
  for (const Size& size : result) when = may_vanish(size) ? min(when, less(0, size)) : when;
  for (const Stage& stage : dag.stages) {
    for (const Axis& axis : stage.axes) {
      if (!may_vanish(axis.size()) || std::ranges::count(result, axis.size()) > 0) continue;
      const Size holds = at_most(when, less(0, axis.size()));
      if (std::ranges::count(current_.ports->needs, holds, &Need::holds) > 0) continue;
      current_.ports->needs.push_back({holds, fmt::format("{} needs {} to be at least 1", stage.name, axis.size())});
    }
  }
  return when;
}

// Layers that differ only in which inner variable sizes them share a task, which keeps the first one's variable.
TaskId CaseWriter::task_for(GroupTask& group, int& shift) {
  std::string key = family_key(group.dag);
  const std::vector<SizeVariable> variables = current_.ports ? size_variables(group.dag) : std::vector<SizeVariable>();
  const bool may_shift = variables.size() == 1 && has_inner_variable(program_, Size::of(variables[0]));
  const auto as_first = [](SizeVariable variable) {
    variable.number = 0;
    return Size::of(variable);
  };
  const auto [known, is_new] = tasks_.try_emplace(
      may_shift ? "inner " + family_key(with_variables(group.dag, as_first)) : key, program_.tasks.size());
  if (!is_new && may_shift) shift = variables[0].number - size_variables(program_.task(known->second).dag)[0].number;
  if (!is_new) return known->second;
  const int namesakes = ++name_counts_[group.name];
  Task task{std::move(key), namesakes == 1 ? group.name : fmt::format("{} ({})", group.name, namesakes),
            std::move(group.dag)};
  for (const int node : group.origins) task.ops.push_back(current_.graph->nodes.at(node).op);
  program_.tasks.push_back(std::move(task));
  return known->second;
}

void CaseWriter::add_call(GroupTask group) {
  Call call{.size_case = current_.number};
  if (current_.ports != nullptr) {
    call.when = has_work(group.dag);
    call.block = current_.ports->block;
  }
  call.task = task_for(group, call.shift);
  ++program_.tasks[call.task.index()].weight;
  for (const int node : group.origins) {
    if (main_nodes_.at(node) >= 0) call.origins.push_back(main_nodes_[node]);
  }
  for (const Location& location : group.arguments) call.arguments.push_back(argument(location));
  std::erase_if(current_.waiting_checks, [&](const IndexCheck& waiting) {
    const bool uses = std::ranges::count(call.arguments, waiting.indices.buffer, &Argument::buffer) > 0;
    if (uses) call.checks.push_back(waiting);
    return uses;
  });
  program_.calls.push_back(std::move(call));
}

}  // namespace tilesmith
