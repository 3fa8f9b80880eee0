#include "passes/inline_widening.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "passes/cut_axis.h"
#include "passes/patterns.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

constexpr int kMostCuts = 4;

using Place = std::vector<Index>;

// What an index amounts to in a dimension of `size`.
Expr position(const Index& index, int64_t size) {
  if (!index.loaded) return axis_value(index.affine);
  const Expr sum = index.loaded + axis_value(index.affine);
  return compute(Op::Min, {compute(Op::Max, {sum, axis_value(0)}), axis_value(size - 1)});
}

// `formula` of the indices of `at`, which lies in `shape`, as an index into a dimension of `size`.
Index composed(const Affine& formula, const Place& at, const Shape& shape, int64_t size) {
  Index result(formula.constant());
  for (const auto [d, coefficient] : formula.terms()) {
    if (formula == Affine::variable(d) && shape[d] == size) return at[d];
    if (!at[d].loaded) {
      result.affine.add(at[d].affine, coefficient);
      continue;
    }
    const Expr term = position(at[d], shape[d]) * axis_value(coefficient);
    result.loaded = result.loaded ? result.loaded + term : term;
  }
  return result;
}

bool is_fixed_view(const Dataflow& flow, const FlowTensor& view) {
  return is_fixed(view.shape) && is_fixed(flow[view_source(view)].shape) && !has_varying_start(view);
}

// Follows one load of a stage down to the widening.
class Tracer {
 public:
  struct Cut {
    int axis;
    int64_t size;
  };

  Tracer(const Dataflow& flow, const Stage& stage) : flow_(flow), stage_(stage), ranges_(stage.axis_ranges()) {}

  // Empty if it failed, and then cut() may say what would help.
  Expr value_of(const Access& access) {
    TensorId id = access.tensor;
    Place at = access.indices;
    for (; view_source(flow_[id]).valid(); id = view_source(flow_[id])) {
      std::optional<Place> inner = is_fixed_view(flow_, flow_[id]) ? in_source(flow_[id], at) : std::nullopt;
      if (!inner) return {};
      at = std::move(*inner);
    }
    if (!is_fixed(flow_[id].shape)) return {};
    const Shape shape = fixed_shape(flow_[id].shape);
    bool inside = true;
    const Expr value = transform(elementwise_stage(flow_[id])->body, [&](const Expr& part) {
      if (part.as<Load>() == nullptr) return part;
      Load load = *part.as<Load>();
      for (size_t d = 0; d < load.access.indices.size(); ++d) {
        const int64_t size = flow_[load.access.tensor].shape[d].fixed();
        Index& index = load.access.indices[d];
        index = composed(index.affine, at, shape, size);
        inside = inside && (index.loaded || is_within(index.affine, size));
      }
      return Expr({part.dtype(), std::move(load)});
    });
    return inside ? value : Expr();
  }

  const std::optional<Cut>& cut() const { return cut_; }

 private:
  bool is_within(const Affine& index, int64_t size) const {
    const Interval reach = index.bounds(ranges_);
    return reach.low >= 0 && reach.high < size;
  }

  std::optional<Place> in_source(const FlowTensor& view, const Place& at) {
    const Shape shape = fixed_shape(flow_[view_source(view)].shape);
    const Shape own = fixed_shape(view.shape);
    Place inner(shape.size());
    if (const auto* indexed = view.as<flow::Indexed>()) {
      for (size_t d = 0; d < shape.size(); ++d) inner[d] = composed(indexed->indices[d], at, own, shape[d]);
      return inner;
    }
    for (const ReshapeGroup& group : reshape_groups(dims_of(shape), view.shape)) {
      Affine formula;
      int64_t size = 1;
      for (const int d : group.to) {
        formula = formula * own[d] + Affine::variable(d);
        size *= own[d];
      }
      Index rest = composed(formula, at, own, size);
      for (size_t i = group.from.size(); i-- > 1; size /= shape[group.from[i]]) {
        const std::optional<Index> remainder = divide(rest, size, shape[group.from[i]]);
        if (!remainder) return std::nullopt;
        inner[group.from[i]] = *remainder;
      }
      inner[group.from.front()] = rest;
    }
    return inner;
  }

  // Leaves the quotient in `index`, which is below `size`, and gives the remainder.
  std::optional<Index> divide(Index& index, int64_t size, int64_t divisor) {
    if (index.loaded) {
      const Expr whole = position(index, size);
      index = Index(0, whole / axis_value(divisor));
      return Index(0, whole - index.loaded * axis_value(divisor));
    }
    const Affine whole = without_unit_axes(index.affine, stage_);
    index.affine = floor_div(whole.constant(), divisor);
    for (const auto [axis, step] : whole.terms()) {
      if (step % divisor == 0) index.affine.add(Affine::variable(axis), step / divisor);
    }
    const Affine remainder = whole - index.affine * divisor;
    if (is_within(remainder, divisor)) return remainder;
    for (const auto [axis, step] : remainder.terms()) {
      if (step > 0 && divisor % step == 0 && stage_.axes[axis].extent > divisor / step) cut_ = {axis, divisor / step};
    }
    return std::nullopt;
  }

  const Dataflow& flow_;
  const Stage& stage_;
  const std::vector<Interval> ranges_;
  std::optional<Cut> cut_;
};

}  // namespace

bool is_widening(const FlowTensor& tensor) {
  return tensor.keeps_narrow && tensor.dtype == DType::Float32 && elementwise_stage(tensor) != nullptr;
}

std::optional<Stage> with_widening_inlined(const Dataflow& flow, Stage stage, TensorId wide) {
  for (int cuts = 0; cuts <= kMostCuts; ++cuts) {
    std::vector<const Load*> loads = stage.loads();
    std::erase_if(loads, [&](const Load* load) { return load->access.tensor != wide; });
    if (loads.size() != 1 || !loads[0]->access.guards.empty()) break;
    Tracer tracer(flow, stage);
    if (const Expr value = tracer.value_of(loads[0]->access)) {
      stage.body = transform(stage.body, [&](const Expr& part) { return part.as<Load>() == loads[0] ? value : part; });
      return stage;
    }
    const std::optional<Tracer::Cut> cut = tracer.cut();
    std::optional<Stage> finer = cut ? with_cut_axis(stage, cut->axis, cut->size, wide) : std::nullopt;
    if (!finer) break;
    stage = std::move(*finer);
  }
  return std::nullopt;
}

}  // namespace tilesmith
