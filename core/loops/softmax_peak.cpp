#include "loops/softmax_peak.h"

#include <algorithm>
#include <set>

namespace tilesmith {
namespace {

// The operation that gives `expr`, here or in the element-wise stage that it is loaded from.
const Apply* operation_behind(const Dag& dag, const Expr& expr, Op op) {
  if (const auto* apply = expr.as<Apply>()) return apply->op == op ? apply : nullptr;
  const auto* load = expr.as<Load>();
  if (load == nullptr) return nullptr;
  const auto producer =
      std::ranges::find_if(dag.stages, [&](const Stage& stage) { return stage.store.tensor == load->access.tensor; });
  const bool elementwise = producer != dag.stages.end() && !producer->reducer && !producer->ordered;
  return elementwise ? operation_behind(dag, producer->body, op) : nullptr;
}

std::set<TensorId> sources_of(const Expr& expr) {
  std::set<TensorId> sources;
  visit(expr, [&](const Expr& part) {
    if (const auto* load = part.as<Load>()) sources.insert(load->access.tensor);
  });
  return sources;
}

}  // namespace

bool is_softmax_peak(const Dag& dag, const Stage& stage) {
  const TensorId peak = stage.store.tensor;
  if (stage.reducer != Op::Max || dag.tensor(peak).role != Role::Temporary ||
      std::ranges::count(dag.tensors, Role::Output, &Tensor::role) != 1) {
    return false;
  }
  return std::ranges::any_of(dag.stages, [&](const Stage& sum) {
    if (sum.reducer != Op::Add || dag.tensor(sum.store.tensor).shape != dag.tensor(peak).shape) return false;
    const Apply* power = operation_behind(dag, sum.body, Op::Exp);
    const Apply* shift = power != nullptr ? operation_behind(dag, power->operands[0], Op::Sub) : nullptr;
    return shift != nullptr && sources_of(shift->operands[1]) == std::set{peak} &&
           sources_of(shift->operands[0]) == sources_of(stage.body);
  });
}

}  // namespace tilesmith
