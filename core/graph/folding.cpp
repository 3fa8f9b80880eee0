#include "graph/folding.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <set>

#include "compute/evaluator.h"
#include "graph/size_values.h"

namespace tilesmith {
namespace {

constexpr int64_t kLargestEagerSize = 4096;
constexpr double kMostFoldedTerms = 1 << 27;
// A deferred value computes all those behind it on every call, so a long chain is cut by keeping a value.
constexpr int kMostDeferredSteps = 16;
constexpr int64_t kLargestKeptSize = 1 << 22;
// Arithmetic on shapes stays below this, and is folded whatever has been spent.
constexpr double kTrivialWork = 1 << 16;
// For a reduction with all that is behind it. Other work on weights is deferred however large they are.
constexpr double kMostDeferredWork = 0x1p30;
constexpr double kCopiesPerOperation = 4;

using Values = std::map<TensorId, TensorData>;

template <typename T>
T* copy_strided(const T* from, std::span<const int64_t> shape, std::span<const int64_t> strides, T* to) {
  if (shape.empty()) *to++ = *from;
  for (int64_t i = 0; !shape.empty() && i < shape[0]; ++i, from += strides[0]) {
    if (shape.size() == 1) {
      *to++ = *from;
    } else {
      to = copy_strided(from, shape.subspan(1), strides.subspan(1), to);
    }
  }
  return to;
}

TensorData indexed_value(const FlowTensor& tensor, const flow::Indexed& view, const TensorData& source) {
  const Shape shape = fixed_shape(tensor.shape);
  const Strides source_strides = row_major_strides(source.shape());
  Affine offset;
  for (size_t d = 0; d < view.indices.size(); ++d) offset.add(view.indices[d], source_strides[d]);
  Strides strides;
  for (int d = 0; d < tensor.rank(); ++d) strides.push_back(offset.coefficient(d));
  Bytes bytes(element_count(shape) * byte_size(tensor.dtype));
  with_element_type(tensor.dtype, [&]<typename T>(T) {
    copy_strided(source.values<T>().data() + offset.constant(), shape, strides, reinterpret_cast<T*>(bytes.data()));
  });
  return {tensor.dtype, shape, std::move(bytes)};
}

TensorData joined_value(const FlowTensor& tensor, const flow::Joined& joined, const Values& values) {
  const Shape shape = fixed_shape(tensor.shape);
  const int64_t rows = element_count(Shape(shape.begin(), shape.begin() + joined.axis));
  Bytes bytes(element_count(shape) * byte_size(tensor.dtype));
  size_t start = 0;
  for (const TensorId part : joined.parts) {
    const ByteView source = values.at(part).bytes();
    const size_t length = source.size() / rows;
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(&bytes[row * (bytes.size() / rows) + start], &source[row * length], length);
    }
    start += length;
  }
  return {tensor.dtype, shape, std::move(bytes)};
}

TensorData computed_value(const FlowTensor& tensor, const flow::Computed& computed, const Values& values) {
  Dag dag;
  std::map<TensorId, TensorId> local;
  std::vector<TensorData> inputs;
  for (const auto& [id, value] : values) {
    local[id] = dag.add_tensor({.role = Role::Input, .dtype = value.dtype(), .shape = value.shape()});
    inputs.push_back(value);
  }
  local[TensorId()] = dag.add_tensor({.role = Role::Output, .dtype = tensor.dtype, .shape = fixed_shape(tensor.shape)});
  for (const Stage& stage : computed.stages) {
    dag.stages.push_back(with_loads(stage, [&](Load load) {
      load.access.tensor = local.at(load.access.tensor);
      return load;
    }));
    dag.stages.back().store.tensor = local.at(TensorId());
  }
  if (const std::optional<Refusal> fault = verify(dag)) broken(fault->reason);
  return evaluate(dag, inputs).front();
}

TensorData value_of(const FlowTensor& tensor, const Values& values) {
  if (const auto* view = tensor.as<flow::Reshaped>())
    return values.at(view->source).reshaped(fixed_shape(tensor.shape));
  if (const auto* view = tensor.as<flow::Indexed>()) return indexed_value(tensor, *view, values.at(view->source));
  if (const auto* joined = tensor.as<flow::Joined>()) return joined_value(tensor, *joined, values);
  return computed_value(tensor, *tensor.as<flow::Computed>(), values);
}

double reduced_terms(const FlowTensor& tensor) {
  double terms = 0;
  if (const auto* computed = tensor.as<flow::Computed>()) {
    for (const Stage& stage : computed->stages) {
      double points = stage.reducer || stage.ordered ? 1 : 0;
      for (const Axis& axis : stage.axes) points *= static_cast<double>(axis.extent);
      terms += points;
    }
  }
  return terms;
}

double operations_in(const Expr& expr) {
  double count = 0;
  if (expr) visit(expr, [&](const Expr&) { ++count; });
  return count;
}

// What computing it once takes, given its operands.
double work_of(const FlowTensor& tensor) {
  if (const auto* fixed = tensor.as<flow::Fixed>()) return fixed->deferred_work;
  if (tensor.as<flow::Reshaped>() != nullptr) return 0;
  double work = static_cast<double>(tensor.size().high()) / kCopiesPerOperation;
  if (const auto* computed = tensor.as<flow::Computed>()) {
    for (const Stage& stage : computed->stages) {
      const double each = static_cast<double>(stage.reduction_size()) * (operations_in(stage.body) + 1);
      work += static_cast<double>(stage.spatial_size()) * (each + operations_in(stage.epilogue));
    }
  }
  return work;
}

flow::Fixed kept(const TensorData& value) {
  return {[value] { return value; }};
}

}  // namespace

std::optional<flow::Fixed> folded(Dataflow& flow, const FlowTensor& tensor) {
  struct Recipe {
    FlowTensor tensor;
    std::map<TensorId, std::function<TensorData()>> operands;
  };
  const std::vector<TensorId> operands = tensor.operands();
  const auto is_fixed = [&](TensorId id) { return flow[id].as<flow::Fixed>() != nullptr; };
  if (!std::ranges::all_of(operands, is_fixed) || reduced_terms(tensor) > kMostFoldedTerms) return std::nullopt;
  if (has_formulas(tensor)) return std::nullopt;

  const auto recipe = std::make_shared<Recipe>(Recipe{tensor});
  int steps = 1;
  double work = work_of(tensor);
  int64_t largest = tensor.size().fixed();
  for (const TensorId id : operands) {
    const flow::Fixed& operand = *flow[id].as<flow::Fixed>();
    recipe->operands[id] = operand.value;
    steps += operand.deferred_steps;
    work += operand.deferred_work;
    largest = std::max(largest, flow[id].size().fixed());
  }
  const auto compute_value = [recipe] {
    Values values;
    for (const auto& [id, value] : recipe->operands) values[id] = value();
    return value_of(recipe->tensor, values);
  };
  const bool may_defer = steps <= kMostDeferredSteps && (work <= kMostDeferredWork || reduced_terms(tensor) == 0);
  const bool may_keep =
      largest <= kLargestKeptSize && (work <= kTrivialWork || flow.folded_work + work <= kFoldingBudget);
  if (may_defer && (largest > kLargestEagerSize || !may_keep)) return flow::Fixed{compute_value, steps, false, work};
  if (!may_keep) return std::nullopt;
  flow.folded_work += work;
  return kept(compute_value());
}

bool is_at_hand(const FlowTensor& tensor) {
  return tensor.as<flow::Fixed>() != nullptr && work_of(tensor) <= kTrivialWork;
}

Settlement plan_settlement(const Dataflow& flow, TensorId tensor) {
  Settlement plan;
  std::set<TensorId> seen = {tensor};
  for (std::vector<TensorId> pending = {tensor}; !pending.empty();) {
    const TensorId id = pending.back();
    pending.pop_back();
    if (is_at_hand(flow[id])) continue;
    if (flow[id].as<flow::Given>() != nullptr || flow[id].is_of_sizes) {
      plan.given.push_back(id);
      continue;
    }
    plan.steps.push_back(id);
    plan.work += work_of(flow[id]);
    for (const TensorId operand : flow[id].operands()) {
      if (seen.insert(operand).second) pending.push_back(operand);
    }
  }
  std::ranges::sort(plan.steps);
  return plan;
}

void settle(Dataflow& flow, const Settlement& settlement, const std::function<void(double)>& progress) {
  check(settlement.given.empty(), "only constants are settled");
  double done = 0;
  for (const TensorId id : settlement.steps) {
    FlowTensor& tensor = flow.tensors[id.index()];
    progress(done += work_of(tensor));
    Values values;
    for (const TensorId operand : tensor.operands()) values[operand] = flow[operand].as<flow::Fixed>()->value();
    const auto* fixed = tensor.as<flow::Fixed>();
    tensor.definition = kept(fixed != nullptr ? fixed->value() : value_of(tensor, values));
  }
}

}  // namespace tilesmith
