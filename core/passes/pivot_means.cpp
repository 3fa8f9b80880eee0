// A normalisation subtracts a mean from the very values that it was taken of, and then magnifies what is left. So the
// mean must be right to its last bit where the values lie close together, and no order of additions gives that:
//
//   mean = sum(k) x[k] / n      ->      mean = p + sum(k) (x[k] - p) / n,  where p is one of the values
//
// The differences are exact and small, and they are all 0 in a flat row. The stage and its axes stay as they were.
#include <algorithm>
#include <variant>
#include <vector>

#include "passes/patterns.h"
#include "passes/simplify.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

// The load that a tensor's one stage averages, as sum / n or sum * (1 / n).
const Load* averaged_load(const FlowTensor& tensor) {
  const auto* computed = tensor.as<flow::Computed>();
  if (computed == nullptr || computed->stages.size() != 1 || !is_float(tensor.dtype)) return nullptr;
  const Stage& stage = computed->stages.front();
  const auto* scaled = stage.reducer == Op::Add && stage.epilogue ? stage.epilogue.as<Apply>() : nullptr;
  if (scaled == nullptr || (scaled->op != Op::Div && scaled->op != Op::Mul)) return nullptr;
  if (scaled->operands[0].as<Reduced>() == nullptr) return nullptr;
  const Size terms = term_count(stage);
  if (scaled->op == Op::Div && as_varying_size(scaled->operands[1]) == terms) return stage.body.as<Load>();
  const auto* factor = scaled->operands[1].as<Literal>();
  if (factor == nullptr || !terms.is_fixed()) return nullptr;
  const auto count = static_cast<double>(terms.fixed());
  if (factor->value != make_scalar(stage.body.dtype(), scaled->op == Op::Div ? count : 1 / count)) return nullptr;
  return stage.body.as<Load>();
}

// The means that some stage subtracts from their own source, or the source from them.
std::vector<bool> subtracted_means(const Dataflow& flow) {
  std::vector<bool> found(flow.tensors.size());
  const auto note = [&](const Load* value, const Load* mean) {
    if (value == nullptr || mean == nullptr || !value->access.tensor.valid() || !mean->access.tensor.valid()) return;
    const TensorId id = view_base(flow, mean->access.tensor);
    const Load* source = averaged_load(flow[id]);
    if (source != nullptr && view_base(flow, source->access.tensor) == view_base(flow, value->access.tensor))
      found[id.index()] = true;
  };
  const auto look_at = [&](const Expr& part) {
    const auto* apply = part.as<Apply>();
    if (apply == nullptr || apply->op != Op::Sub) return;
    note(apply->operands[0].as<Load>(), apply->operands[1].as<Load>());
    note(apply->operands[1].as<Load>(), apply->operands[0].as<Load>());
  };
  for (const FlowTensor& tensor : flow.tensors) {
    const auto* computed = tensor.as<flow::Computed>();
    if (computed == nullptr) continue;
    for (const Stage& stage : computed->stages) visit(stage.body, look_at);
  }
  return found;
}

// The first value, if the middle one bears it out, and otherwise 0. An outlier would cost the other values their
// digits, and an infinity would make their sum a NaN. The middle of an axis that varies is that of its shortest run.
Expr pivot_of(const Stage& stage) {
  std::vector<Affine> first_place, middle_place;
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    const Axis& own = stage.axes[axis];
    first_place.push_back(own.reduction ? 0 : Affine::variable(axis));
    middle_place.push_back(own.reduction ? std::max<int64_t>(own.size().low(), 0) / 2 : Affine::variable(axis));
  }
  const Expr first = substitute(stage.body, first_place);
  const Expr middle = substitute(stage.body, middle_place);
  const Expr close = compute(Op::Less, {compute(Op::Abs, {first - middle}), compute(Op::Abs, {middle})});
  return select(close, first, literal(first.dtype(), 0.0));
}

}  // namespace

Dataflow pivot_means(Dataflow flow) {
  const std::vector<bool> subtracted = subtracted_means(flow);
  for (size_t t = 0; t < subtracted.size(); ++t) {
    if (!subtracted[t]) continue;
    Stage& stage = std::get<flow::Computed>(flow.tensors[t].definition).stages.front();
    const Expr pivot = pivot_of(stage);
    stage.body = stage.body - pivot;
    stage.epilogue = stage.epilogue + pivot;
  }
  return flow;
}

}  // namespace tilesmith
