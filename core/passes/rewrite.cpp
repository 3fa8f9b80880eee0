#include "passes/rewrite.h"

#include <algorithm>
#include <iterator>

namespace tilesmith {
namespace {

// With no tensors or ports yet. The builder must have all the sizes' conditions from the start, and decide none.
Dataflow successor_of(const Dataflow& flow) {
  Dataflow next{
      .folded_work = flow.folded_work, .fallbacks = flow.fallbacks, .sizes = flow.sizes, .states = flow.states};
  next.sizes.settled = true;
  return next;
}

void move_ports(const Dataflow& from, Dataflow& to, const std::vector<TensorId>& moved) {
  for (const auto ports : {&Dataflow::inputs, &Dataflow::outputs, &Dataflow::watched}) {
    for (const FlowPort& port : from.*ports) {
      const TensorId tensor = moved[port.tensor.index()];
      if (tensor.valid()) (to.*ports).push_back({port.name, tensor});
    }
  }
  for (FlowCheck indices : from.checks) {
    indices.tensor = moved[indices.tensor.index()];
    to.checks.push_back(indices);
  }
}

}  // namespace

Dataflow rewritten(const Dataflow& flow, const RewriteRule& rule) {
  Dataflow result = successor_of(flow);
  result.tensors.reserve(flow.tensors.size());
  FlowBuilder builder(result);
  std::vector<TensorId> moved;
  for (const FlowTensor& tensor : flow.tensors) {
    builder.set_origins(tensor.origins);
    const TensorId old(moved.size());
    moved.push_back(rule(builder, old, with_operands(tensor, [&](TensorId id) { return moved[id.index()]; })).id);
  }
  move_ports(flow, result, moved);
  return pruned(std::move(result));
}

Dataflow pruned(Dataflow flow) {
  std::vector<bool> needed(flow.tensors.size());
  for (const FlowPort& port : flow.inputs) needed[port.tensor.index()] = true;
  for (const FlowPort& port : flow.outputs) needed[port.tensor.index()] = true;
  for (const FlowCheck& indices : flow.checks) needed[indices.tensor.index()] = true;
  for (size_t t = needed.size(); t-- > 0;) {
    if (!needed[t]) continue;
    for (const TensorId operand : flow.tensors[t].operands()) needed[operand.index()] = true;
  }
  if (std::ranges::count(needed, false) == 0) return flow;

  Dataflow result = successor_of(flow);
  std::vector<TensorId> moved(needed.size());
  for (size_t t = 0; t < needed.size(); ++t) {
    if (!needed[t]) continue;
    moved[t] = TensorId(result.tensors.size());
    result.tensors.push_back(with_operands(std::move(flow.tensors[t]), [&](TensorId id) { return moved[id.index()]; }));
  }
  move_ports(flow, result, moved);
  return result;
}

Readers readers_of(const Dataflow& flow) {
  Readers readers(flow.tensors.size());
  for (size_t t = 0; t < readers.size(); ++t) {
    for (const TensorId operand : flow.tensors[t].operands()) readers[operand.index()].emplace_back(t);
  }
  for (const FlowPort& port : flow.outputs) readers[port.tensor.index()].emplace_back();
  for (const FlowCheck& indices : flow.checks) readers[indices.tensor.index()].emplace_back();
  return readers;
}

std::vector<int> merged_origins(const std::vector<int>& a, const std::vector<int>& b) {
  std::vector<int> both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

}  // namespace tilesmith
