// Inline and SplitReduction: the steps that merge and divide stages.
#include <algorithm>
#include <map>

#include "schedule/apply.h"

namespace tilesmith {
namespace {

// For an access that meets each element once, with one axis for each dimension: the axis of each, or -1 for a
// dimension of size 1.
std::optional<std::vector<int>> permutation(const Dag& dag, const Stage& stage, const Access& access) {
  if (!access.is_affine() || !access.guards.empty()) return std::nullopt;
  const Dims shape = dag.tensor(access.tensor).dims();
  std::vector<int> axes(shape.size(), -1);
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) continue;
    for (const auto [axis, coefficient] : access.indices[d].affine.terms()) {
      if (stage.axes[axis].size() == 1) continue;
      if (coefficient != 1 || stage.axes[axis].size() != shape[d] || std::ranges::count(axes, axis))
        return std::nullopt;
      axes[d] = axis;
    }
    if (axes[d] < 0) return std::nullopt;
  }
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    const Axis& own = stage.axes[axis];
    if (!own.reduction && own.size() != 1 && std::ranges::count(axes, axis) == 0) return std::nullopt;
  }
  return axes;
}

// The values of a stage's axes at which its permutation meets the element that `access` names.
std::vector<Affine> axes_at(const Stage& stage, const std::vector<int>& axes, const Access& access) {
  std::vector<Affine> values(stage.axes.size());
  for (size_t d = 0; d < axes.size(); ++d) {
    if (axes[d] >= 0) values[axes[d]] = access.indices[d].affine;
  }
  return values;
}

// `value` where the load's guards hold, and its fill elsewhere.
Expr guarded(const Expr& value, const Load& load) {
  if (load.access.guards.empty()) return value;
  if (const auto* inner = value.as<Load>(); inner && (inner->access.guards.empty() || inner->fill == load.fill)) {
    Load merged{inner->access, load.fill};
    return guard_loads(Expr({value.dtype(), std::move(merged)}), load.access.guards);
  }
  Expr inside;
  for (const Guard& guard : load.access.guards) {
    const Expr position = axis_value(guard.value);
    const Expr holds = compute(Op::And, {compute(Op::LessEqual, {axis_value(0), position}),
                                         compute(Op::Less, {position, size_value(guard.size())})});
    inside = inside ? compute(Op::And, {inside, holds}) : holds;
  }
  return select(inside, guard_loads(value, load.access.guards), literal(value.dtype(), load.fill));
}

void remove_stage(State& state, StageId id) {
  state.nests[id.index()] = {.removed = true};
  std::erase(state.order, id);
}

Fault inline_into_readers(State& state, StageId id) {
  const Stage& stage = state.stage(id);
  const TensorId tensor = stage.store.tensor;
  const auto axes = permutation(state.dag, stage, stage.store);
  if (state.dag.tensor(tensor).role != Role::Temporary || !axes || state.writers(tensor).size() > 1) {
    return refuse("{} does not fill one temporary, an axis for each dimension", stage.name);
  }
  const std::vector<StageId> readers = state.readers(tensor);
  for (const StageId reader : readers) {
    const auto looks_up = [&](const Load* load) { return load->access.tensor == tensor && !load->access.is_affine(); };
    if (state.stage(reader).ordered || std::ranges::any_of(state.stage(reader).loads(), looks_up)) {
      return refuse("{} is ordered, or reads {} at loaded indices", state.stage(reader).name, stage.name);
    }
  }
  for (const StageId reader : readers) {
    std::map<std::vector<Affine>, Expr> bodies;  // so that reading an element twice does not double the expression
    const auto replace = [&](const Expr& part) {
      const auto* load = part.as<Load>();
      if (load == nullptr || load->access.tensor != tensor) return part;
      const std::vector<Affine> values = axes_at(stage, *axes, load->access);
      Expr& body = bodies[values];
      if (!body) body = substitute(stage.body, values);
      return guarded(body, *load);
    };
    Stage& consumer = state.dag.stages[reader.index()];
    consumer.body = transform(consumer.body, replace);
    consumer.epilogue = transform(consumer.epilogue, replace);
  }
  remove_stage(state, id);
  return std::nullopt;
}

Fault inline_into_writers(State& state, StageId id, TensorId tensor) {
  const Stage& stage = state.stage(id);
  if (tensor.index() >= state.dag.tensors.size() || state.dag.tensor(tensor).role != Role::Temporary ||
      state.readers(tensor) != std::vector{id}) {
    return refuse("{} can join only the writers of a temporary that it alone reads", stage.name);
  }
  std::optional<std::vector<int>> axes;
  for (const Load* load : stage.loads()) {
    if (load->access.tensor != tensor) continue;
    const auto own = permutation(state.dag, stage, load->access);
    if (!own || (axes && axes != own)) {
      return refuse("{} does not read each element of {} once", stage.name, state.dag.tensor(tensor).name);
    }
    axes = own;
  }
  const std::vector<StageId> writers = state.writers(tensor);
  if (std::ranges::any_of(writers, [&](StageId writer) { return state.stage(writer).ordered; })) {
    return refuse("{} cannot join an ordered stage", stage.name);
  }
  for (const StageId writer : writers) {
    Stage& producer = state.dag.stages[writer.index()];
    Expr& result = producer.reducer ? producer.epilogue : producer.body;
    const Expr value = result ? result : reduced(producer.body.dtype());
    const std::vector<Affine> values = axes_at(stage, *axes, producer.store);
    const std::vector<Guard> guards = producer.store.guards;
    result = transform(guard_loads(substitute(stage.body, values), guards), [&](const Expr& part) {
      const auto* load = part.as<Load>();
      return load != nullptr && load->access.tensor == tensor ? value : part;
    });
    producer.store = substitute(stage.store, values);
    producer.store.guards.insert(producer.store.guards.end(), guards.begin(), guards.end());
    // The merged stage may read what is computed between the two.
    std::erase(state.order, writer);
    state.order.insert(std::ranges::find(state.order, id), writer);
  }
  remove_stage(state, id);
  return std::nullopt;
}

}  // namespace

Expr with_total(const Expr& epilogue, const Expr& total) {
  return epilogue ? transform(epilogue, [&](const Expr& part) { return part.as<Reduced>() != nullptr ? total : part; })
                  : total;
}

Expr guard_loads(const Expr& expr, const std::vector<Guard>& guards) {
  if (guards.empty()) return expr;
  return transform(expr, [&](const Expr& part) {
    const auto* load = part.as<Load>();
    if (load == nullptr) return part;
    Load limited = *load;
    limited.access.guards.insert(limited.access.guards.end(), guards.begin(), guards.end());
    return Expr({part.dtype(), std::move(limited)});
  });
}

TensorId add_temporary(State& state, std::string name, DType dtype, const Dims& shape, const Dims& strides) {
  Tensor tensor{.name = std::move(name), .dtype = dtype};
  tensor.lay_out(shape, strides);
  return state.dag.add_tensor(std::move(tensor));
}

Size staggered(const Size& elements, DType dtype) {
  const int64_t line = kLineBytes / byte_size(dtype);
  return (floor_div(ceil_div(elements, line), 2) * 2 + 1) * line;
}

Fault apply(State& state, const step::Inline& step) {
  if (state.stage(step.stage).reducer) return refuse("{} is a reduction", state.stage(step.stage).name);
  return step.into ? inline_into_writers(state, step.stage, *step.into) : inline_into_readers(state, step.stage);
}

Fault apply(State& state, const step::SplitReduction& step) {
  Stage whole = state.stage(step.stage);
  if (step.axis < 0 || step.axis >= std::ssize(whole.axes) || !whole.axes[step.axis].reduction) {
    return refuse("axis {} of {} is not a reduction", step.axis, whole.name);
  }
  const int64_t extent = whole.axes[step.axis].extent;
  if (step.parts < 2 || whole.axes[step.axis].varies() || extent % step.parts != 0) {
    return refuse("{} of {} cannot be cut into {} equal parts", whole.axes[step.axis].name, whole.name, step.parts);
  }

  Stage partial{.name = whole.name + "_parts", .axes = whole.axes, .reducer = whole.reducer};
  partial.axes[step.axis].extent = extent / step.parts;
  const Affine part = partial.add_axis("part", step.parts);
  // The parts lie as the result does, so that the same axis suits vectors in both.
  const Affine stored = flat_offset(state.dag.tensor(whole.store.tensor), whole.store);
  std::vector<Affine> values;
  std::vector<int> spatial;
  for (int axis = 0; axis < std::ssize(whole.axes); ++axis) {
    values.push_back(Affine::variable(axis));
    if (!whole.axes[axis].reduction) spatial.push_back(axis);
  }
  std::ranges::stable_sort(spatial, std::greater(), [&](int axis) { return std::abs(stored.coefficient(axis)); });
  values[step.axis].add(part, extent / step.parts);
  partial.body = substitute(whole.body, values);

  Dims shape{step.parts};
  std::vector<Index> indices{part};
  for (const int axis : spatial) {
    shape.push_back(whole.axes[axis].size());
    indices.emplace_back(Affine::variable(axis));
  }
  partial.store = {add_temporary(state, partial.name, whole.body.dtype(), shape, row_major_steps(shape)), indices};

  for (Axis& axis : whole.axes) axis.resize(axis.reduction ? 1 : axis.size());
  whole.axes[step.axis].extent = step.parts;
  indices[0] = Affine::variable(step.axis);
  whole.body = state.dag.load(partial.store.tensor, indices);
  state.dag.stages[step.stage.index()] = std::move(whole);
  state.reset_loops(step.stage);
  state.insert_stage(std::move(partial), step.stage);
  return std::nullopt;
}

}  // namespace tilesmith
