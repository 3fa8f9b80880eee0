#include "graph/folding.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

#include "compute/evaluator.h"

namespace tilesmith {
namespace {

constexpr int64_t kLargestEagerSize = 4096;
constexpr double kMostFoldedTerms = 1 << 27;
// A deferred value computes all those behind it on every call, so a long chain is cut by keeping a value.
constexpr int kMostDeferredSteps = 16;
constexpr int64_t kLargestKeptSize = 1 << 22;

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
  const Strides source_strides = row_major_strides(source.shape());
  Affine offset;
  for (size_t d = 0; d < view.indices.size(); ++d) offset.add(view.indices[d], source_strides[d]);
  Strides strides;
  for (int d = 0; d < tensor.rank(); ++d) strides.push_back(offset.coefficient(d));
  Bytes bytes(tensor.size() * byte_size(tensor.dtype));
  with_element_type(tensor.dtype, [&]<typename T>(T) {
    copy_strided(source.values<T>().data() + offset.constant(), tensor.shape, strides,
                 reinterpret_cast<T*>(bytes.data()));
  });
  return {tensor.dtype, tensor.shape, std::move(bytes)};
}

TensorData joined_value(const FlowTensor& tensor, const flow::Joined& joined, const Values& values) {
  const int64_t rows = element_count(Shape(tensor.shape.begin(), tensor.shape.begin() + joined.axis));
  Bytes bytes(tensor.size() * byte_size(tensor.dtype));
  size_t start = 0;
  for (const TensorId part : joined.parts) {
    const ByteView source = values.at(part).bytes();
    const size_t length = source.size() / rows;
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(&bytes[row * (bytes.size() / rows) + start], &source[row * length], length);
    }
    start += length;
  }
  return {tensor.dtype, tensor.shape, std::move(bytes)};
}

TensorData computed_value(const FlowTensor& tensor, const flow::Computed& computed, const Values& values) {
  Dag dag;
  std::map<TensorId, TensorId> local;
  std::vector<TensorData> inputs;
  for (const auto& [id, value] : values) {
    local[id] = dag.add_tensor({.role = Role::Input, .dtype = value.dtype(), .shape = value.shape()});
    inputs.push_back(value);
  }
  local[TensorId()] = dag.add_tensor({.role = Role::Output, .dtype = tensor.dtype, .shape = tensor.shape});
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
  if (const auto* view = tensor.as<flow::Reshaped>()) return values.at(view->source).reshaped(tensor.shape);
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

}  // namespace

std::optional<flow::Fixed> folded(const Dataflow& flow, const FlowTensor& tensor) {
  struct Recipe {
    FlowTensor tensor;
    std::map<TensorId, std::function<TensorData()>> operands;
  };
  const std::vector<TensorId> operands = tensor.operands();
  const auto is_fixed = [&](TensorId id) { return flow[id].as<flow::Fixed>() != nullptr; };
  if (!std::ranges::all_of(operands, is_fixed) || reduced_terms(tensor) > kMostFoldedTerms) return std::nullopt;

  const auto recipe = std::make_shared<Recipe>(Recipe{tensor});
  int steps = 1;
  int64_t largest = tensor.size();
  for (const TensorId id : operands) {
    const flow::Fixed& operand = *flow[id].as<flow::Fixed>();
    recipe->operands[id] = operand.value;
    steps += operand.deferred_steps;
    largest = std::max(largest, flow[id].size());
  }
  const auto compute_value = [recipe] {
    Values values;
    for (const auto& [id, value] : recipe->operands) values[id] = value();
    return value_of(recipe->tensor, values);
  };
  if (largest > kLargestEagerSize && steps <= kMostDeferredSteps) return flow::Fixed{compute_value, steps};
  if (largest > kLargestKeptSize) return std::nullopt;
  return flow::Fixed{[value = compute_value()] { return value; }};
}

}  // namespace tilesmith
