#include <algorithm>
#include <map>

#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

// An element-wise tensor's operands, each with a dimension for every axis.
using Operands = std::map<const Load*, Array>;

bool is_reversible(const Dataflow& flow, const FlowTensor& view) {
  return view.as<flow::Reshaped>() != nullptr || inverse_permutation(flow, view);
}

// The shape that broadcasts against `source` as `operand` does against `view`, if there is one.
std::optional<Dims> regrouped(const Dims& operand, const Dims& view, const Dims& source) {
  Dims shape(source.size(), 1);
  for (const ReshapeGroup& group : reshape_groups(view, source)) {
    const auto varying = std::ranges::count_if(group.from, [&](int d) { return operand[d] != 1; });
    if (varying == 0) continue;
    if (varying != std::ssize(group.from)) return std::nullopt;
    for (const int d : group.to) shape[d] = source[d];
  }
  return shape;
}

// The operands as seen from the view's source.
std::optional<Operands> seen_from_source(FlowBuilder& builder, Operands operands, const FlowTensor& view) {
  const Dims source = builder.flow()[view_source(view)].shape;
  const std::optional<std::vector<int>> inverse = inverse_permutation(builder.flow(), view);
  for (auto& [load, operand] : operands) {
    const std::optional<Dims> shape = inverse ? std::nullopt : regrouped(operand.shape, view.shape, source);
    if (!inverse && !shape) return std::nullopt;
    operand = inverse ? builder.transpose(operand, *inverse) : builder.reshape(operand, *shape);
  }
  return operands;
}

// Computes `tensor` in the shape of what lies behind the view `through`, and views the result in the same way.
Array sunk(FlowBuilder& builder, const FlowTensor& tensor, Operands operands, TensorId through) {
  std::vector<FlowTensor> views;
  while (is_reversible(builder.flow(), builder.flow()[through])) {
    FlowTensor view = builder.flow()[through];
    std::optional<Operands> moved = seen_from_source(builder, operands, view);
    if (!moved) break;
    operands = std::move(*moved);
    through = view_source(view);
    views.push_back(std::move(view));
  }
  if (views.empty()) return builder.add(tensor);
  Array result = builder.compute(tensor.name, builder.flow()[through].shape, [&](Stage&, const Indices& at) {
    return transform(elementwise_stage(tensor)->body, [&](const Expr& part) {
      return part.as<Load>() != nullptr ? operands.at(part.as<Load>()).broadcast(at) : part;
    });
  });
  builder.titled(result, tensor.title);
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    view->dtype = result.dtype;
    result = builder.add(with_operands(std::move(*view), [&](TensorId) { return result.id; }));
  }
  return result;
}

bool only_broadcasts(const Dataflow& flow, const FlowTensor& tensor) {
  const Stage* stage = elementwise_stage(tensor);
  bool plain = stage != nullptr;
  visit(plain ? stage->body : Expr(), [&](const Expr& part) {
    const auto* load = part.as<Load>();
    plain = plain && (part.as<AxisValue>() == nullptr || as_varying_size(part)) &&
            (load == nullptr || aligned_shape(flow, *stage, *load));
  });
  return plain;
}

}  // namespace

Dataflow sink_views(const Dataflow& flow) {
  std::vector<bool> movable;
  for (const FlowTensor& tensor : flow.tensors) movable.push_back(only_broadcasts(flow, tensor));
  // A view that something else reads has to stay, and then its source is in memory anyway.
  std::vector<bool> leaves;
  for (const std::vector<TensorId>& readers : readers_of(flow)) {
    leaves.push_back(std::ranges::all_of(readers, [&](TensorId id) { return id.valid() && movable[id.index()]; }));
  }

  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    if (!movable[old.index()]) return builder.add(std::move(tensor));
    const Dataflow& now = builder.flow();
    const Stage& stage = *elementwise_stage(tensor);
    const std::vector<const Load*> loads = stage.loads();
    const std::vector<const Load*> old_loads = elementwise_stage(flow[old])->loads();
    TensorId through;
    TensorId latest;
    for (size_t i = 0; i < loads.size(); ++i) {
      const TensorId source = loads[i]->access.tensor;
      const TensorId base = view_base(now, source);
      if (now[source].shape != tensor.shape || now[base].as<flow::Computed>() == nullptr || base < latest) continue;
      latest = base;
      through = leaves[old_loads[i]->access.tensor.index()] && now[base].size() == tensor.size() ? source : TensorId();
    }
    if (!through.valid() || through == latest) return builder.add(std::move(tensor));
    Operands operands;
    for (const Load* load : loads) {
      operands[load] = builder.reshape(builder.array(load->access.tensor), aligned_shape(now, stage, *load).value());
    }
    return sunk(builder, tensor, std::move(operands), through);
  });
}

}  // namespace tilesmith
