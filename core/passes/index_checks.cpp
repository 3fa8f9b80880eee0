#include "passes/index_checks.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <set>

#include "passes/patterns.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

constexpr int kDeepestProof = 8;                  // tensors behind the indices
constexpr int64_t kLargestScannedSize = 1 << 16;  // of a constant

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
bool holds(Interval outer, Interval inner) { return outer.low <= inner.low && inner.high <= outer.high; }

// Nothing is known of a type that int64 does not hold.
constexpr Interval kUnknown = {std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};
bool is_tracked(DType dtype) { return !is_float(dtype) && dtype != DType::UInt64; }

Interval range_of_type(DType dtype) {
  return is_tracked(dtype) ? Interval{identity_of(Op::Max, dtype).integer, identity_of(Op::Min, dtype).integer}
                           : kUnknown;
}

// Bounds on the elements of integer tensors: enough to see that an ArgMax or a Clip is in range.
class Ranges {
 public:
  explicit Ranges(const Dataflow& flow) : flow_(flow) {}

  Interval of(TensorId id, int depth = 0) {
    id = view_base(flow_, id);
    if (!is_tracked(flow_[id].dtype) || depth > kDeepestProof) return range_of_type(flow_[id].dtype);
    if (!known_.contains(id)) known_[id] = of(flow_[id], depth);
    return known_[id];
  }

 private:
  Interval of(const FlowTensor& tensor, int depth) {
    std::optional<Interval> range;
    const auto include = [&](Interval part) { range = range ? hull(*range, part) : part; };
    if (const auto* fixed = tensor.as<flow::Fixed>(); fixed != nullptr && tensor.size().high() <= kLargestScannedSize) {
      const TensorData values = fixed->value();
      for (int64_t i = 0; i < values.size(); ++i) include({values.integer_at(i), values.integer_at(i)});
    } else if (const auto* joined = tensor.as<flow::Joined>()) {
      for (const TensorId part : joined->parts) include(of(part, depth + 1));
    } else if (const auto* computed = tensor.as<flow::Computed>()) {
      for (const Stage& stage : computed->stages) {
        const bool picks = !stage.reducer || stage.reducer == Op::Min || stage.reducer == Op::Max;
        const Interval body = picks ? of(stage, stage.body, kUnknown, depth) : range_of_type(stage.body.dtype());
        include(stage.epilogue ? of(stage, stage.epilogue, body, depth) : body);
      }
    }
    return range.value_or(range_of_type(tensor.dtype));
  }

  Interval of(const Stage& stage, const Expr& expr, Interval reduced, int depth) {
    std::map<const ExprNode*, Interval> parts;
    visit(expr, [&](const Expr& part) {
      Interval range = kUnknown;
      if (const auto* constant = part.as<Literal>()) range = {constant->value.integer, constant->value.integer};
      if (const auto* axis = part.as<AxisValue>()) {
        range = axis->value.bounds(stage.axis_ranges());
        range = {range.low + axis->varying.low(), range.high + axis->varying.high()};
      }
      if (part.as<Reduced>() != nullptr) range = reduced;
      if (const auto* load = part.as<Load>(); load != nullptr && load->access.tensor.valid()) {
        range = of(load->access.tensor, depth + 1);
        if (!load->access.guards.empty()) range = hull(range, {load->fill.integer, load->fill.integer});
      }
      if (const auto* apply = part.as<Apply>()) {
        const Interval a = parts[apply->operands.front().node()], b = parts[apply->operands.back().node()];
        if (apply->op == Op::Cast) range = a;
        if (apply->op == Op::Select) range = hull(parts[apply->operands[1].node()], b);
        if (apply->op == Op::Min) range = {std::min(a.low, b.low), std::min(a.high, b.high)};
        if (apply->op == Op::Max) range = {std::max(a.low, b.low), std::max(a.high, b.high)};
      }
      const Interval whole = range_of_type(part.dtype());
      parts[part.node()] = is_tracked(part.dtype()) && holds(whole, range) ? range : whole;
    });
    return parts[expr.node()];
  }

  const Dataflow& flow_;
  std::map<TensorId, Interval> known_;
};

// Whether a transposition, slice or broadcast shows every element of its source.
bool shows_all(const Dataflow& flow, const FlowTensor& tensor, const flow::Indexed& view) {
  if (!view.starts.empty()) return false;
  const Dims& source = flow[view.source].shape;
  std::set<int> used;
  for (size_t d = 0; d < source.size(); ++d) {
    if (source[d] == 1) continue;
    if (view.indices[d].is_constant()) return false;
    const int own = view.indices[d].terms().front().variable;
    if (view.indices[d] != Affine::variable(own) || tensor.shape[own] != source[d] || !used.insert(own).second) {
      return false;
    }
  }
  return true;
}

// An earlier tensor with the same set of values, if there is one.
TensorId same_values(const Dataflow& flow, const FlowTensor& tensor) {
  if (const auto* view = tensor.as<flow::Reshaped>()) return view->source;
  if (const auto* view = tensor.as<flow::Indexed>()) return shows_all(flow, tensor, *view) ? view->source : TensorId();
  const Stage* stage = elementwise_stage(tensor);
  const auto* apply = stage != nullptr ? stage->body.as<Apply>() : nullptr;
  if (apply == nullptr || apply->op != Op::Cast || apply->operands[0].dtype() != DType::Int32) return {};
  const auto* load = apply->operands[0].as<Load>();
  return load != nullptr && reads_in_place(flow, tensor, *load) ? load->access.tensor : TensorId();
}

std::set<int> needed_nodes(const Dataflow& flow) {
  std::vector<bool> needed(flow.tensors.size());
  std::set<int> nodes;
  for (const FlowPort& port : flow.outputs) needed[port.tensor.index()] = true;
  for (size_t t = needed.size(); t-- > 0;) {
    if (!needed[t]) continue;
    nodes.insert(flow.tensors[t].origins.begin(), flow.tensors[t].origins.end());
    for (const TensorId operand : flow.tensors[t].operands()) needed[operand.index()] = true;
  }
  return nodes;
}

}  // namespace

std::vector<FlowCheck> needed_checks(const Dataflow& flow) {
  if (flow.checks.empty()) return {};
  const std::set<int> nodes = needed_nodes(flow);
  Ranges ranges(flow);
  std::vector<FlowCheck> checks;
  for (FlowCheck indices : flow.checks) {
    const Interval always_allowed{indices.low.high(), indices.high.low()};
    if (!nodes.contains(indices.node) || holds(always_allowed, ranges.of(indices.tensor))) continue;
    for (TensorId source; (source = same_values(flow, flow[indices.tensor])).valid();) indices.tensor = source;
    const auto is_same = [&](const FlowCheck& other) {
      return other.tensor == indices.tensor && other.low == indices.low && other.high == indices.high;
    };
    if (std::ranges::none_of(checks, is_same)) checks.push_back(indices);
  }
  return checks;
}

}  // namespace tilesmith
