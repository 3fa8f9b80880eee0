// The passes that keep activations narrow between layers.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "graph/quantization.h"
#include "passes/patterns.h"
#include "passes/quantized_forms.h"
#include "passes/quantized_passes.h"
#include "passes/rewrite.h"

namespace tilesmith {
namespace {

constexpr int kMostMoves = 12;  // between a dequantisation and a quantisation

std::optional<double> scalar_of(const FlowBuilder& builder, const std::optional<Array>& array, double absent) {
  if (!array) return absent;
  const std::optional<TensorData> value = array->size() == 1 ? builder.known(*array) : std::nullopt;
  return value ? std::optional(value->real_at(0)) : std::nullopt;
}

Conversion with_scalars(FlowBuilder& builder, Conversion conversion) {
  for (std::optional<Array>* parameter : {&conversion.scale, &conversion.zero_point}) {
    if (*parameter) *parameter = builder.reshape(**parameter, {});
  }
  return conversion;
}

// Quantises what lies behind the moves, in the place of their result.
class Requantizer {
 public:
  Requantizer(FlowBuilder& builder, Conversion target) : builder_(builder), target_(std::move(target)) {}

  // A part of a concatenation may have a scale of its own. Behind any other move that could mean more work.
  std::optional<Array> quantized_at(TensorId id, int depth = 0, bool only_joined = true) {
    const FlowTensor tensor = builder_.flow()[id];
    if (const std::optional<Conversion> widening = as_widening(builder_.flow(), tensor)) {
      if (is_inverse(*widening)) return widening->source;
      if (depth == 0 || !only_joined || tensor.keeps_narrow) return std::nullopt;
      return quantized(builder_, builder_.array(id), target_.scale.value(), target_.zero_point, target_.dtype);
    }
    const std::vector<TensorId> operands = moved_operands(tensor);
    if (operands.empty() || depth == kMostMoves) return std::nullopt;
    for (const TensorId operand : operands) {
      if (done_.contains(operand)) continue;
      const std::optional<Array> part =
          quantized_at(operand, depth + 1, only_joined && tensor.as<flow::Joined>() != nullptr);
      if (!part) return std::nullopt;
      done_[operand] = part->id;
    }
    std::optional<FlowTensor> moved = retyped_move(
        tensor, target_.dtype, [&](TensorId operand) { return done_.at(operand); },
        [&](double fill) { return quantized_fill(fill); });
    return moved ? std::optional(builder_.add(*std::move(moved))) : std::nullopt;
  }

 private:
  bool is_inverse(const Conversion& widening) const {
    return widening.source.dtype == target_.dtype &&
           scalar_of(builder_, widening.scale, 1) == scalar_of(builder_, target_.scale, 1) &&
           scalar_of(builder_, widening.zero_point, 0) == scalar_of(builder_, target_.zero_point, 0);
  }

  std::optional<double> quantized_fill(double fill) const {
    if (fill == 0) return scalar_of(builder_, target_.zero_point, 0);
    return std::isinf(fill) ? std::optional(fill) : std::nullopt;
  }

  FlowBuilder& builder_;
  Conversion target_;
  std::map<TensorId, TensorId> done_;
};

std::optional<Array> requantized(FlowBuilder& builder, const FlowTensor& tensor) {
  const std::optional<Conversion> narrowing = as_narrowing(builder.flow(), tensor);
  if (!narrowing || !narrowing->is_per_tensor() || !is_ordinary_scale(builder.flow(), narrowing->scale.value()) ||
      !scalar_of(builder, narrowing->zero_point, 0)) {
    return std::nullopt;
  }
  return Requantizer(builder, with_scalars(builder, *narrowing)).quantized_at(narrowing->source.id);
}

std::optional<Array> widened_view(FlowBuilder& builder, FlowTensor view, bool weights_too) {
  const TensorId source = view_source(view);
  const std::optional<Conversion> found =
      source.valid() ? as_widening(builder.flow(), builder.flow()[source]) : std::nullopt;
  if (!found || !found->is_per_tensor() || (builder.flow()[source].keeps_narrow && !weights_too)) return std::nullopt;
  builder.set_origins(builder.flow()[source].origins);
  Conversion widening = with_scalars(builder, *found);
  view.dtype = widening.source.dtype;
  widening.source = builder.add(with_operands(std::move(view), [&](TensorId) { return found->source.id; }));
  return add_widening(builder, widening);
}

// The signed tensors that come from quantisations and go to dequantisations, through moves alone.
std::vector<bool> unsignable(const Dataflow& flow) {
  const Readers readers = readers_of(flow);
  std::vector<bool> free(flow.tensors.size());
  for (size_t t = 0; t < free.size(); ++t) {
    const FlowTensor& tensor = flow.tensors[t];
    const auto accepts = [&](TensorId reader) {
      if (!reader.valid()) return false;
      const std::optional<Conversion> widening = as_widening(flow, flow[reader]);
      if (widening) return !widening->zero_point || widening->zero_point->id != TensorId(t);
      return std::ranges::count(moved_operands(flow[reader]), TensorId(t)) > 0;
    };
    free[t] = tensor.dtype == DType::Int8 && (as_narrowing(flow, tensor) || !moved_operands(tensor).empty()) &&
              std::ranges::all_of(readers[t], accepts);
  }
  // A move and its operands change together or not at all.
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t t = 0; t < free.size(); ++t) {
      if (flow.tensors[t].dtype != DType::Int8) continue;
      for (const TensorId operand : moved_operands(flow.tensors[t])) {
        if (free[t] == free[operand.index()]) continue;
        free[t] = free[operand.index()] = false;
        changed = true;
      }
    }
  }
  return free;
}

Array unsigned_zero_point(FlowBuilder& builder, const std::optional<Array>& zero_point) {
  constexpr double kShift = 128;
  if (!zero_point) return builder.scalar(DType::UInt8, kShift);
  return builder.map("zero_point", {*zero_point}, [](const std::vector<Expr>& e) {
    return cast(DType::UInt8, cast(DType::Int32, e[0]) + literal(DType::Int32, kShift));
  });
}

}  // namespace

Dataflow move_integers(const Dataflow& flow) {
  if (!is_quantized(flow)) return flow;
  return rewritten(flow, [](FlowBuilder& builder, TensorId, FlowTensor tensor) {
    std::optional<Array> result = requantized(builder, tensor);
    if (!result) result = widened_view(builder, tensor, true);
    return result ? *result : builder.add(std::move(tensor));
  });
}

Dataflow unsign_activations(const Dataflow& flow) {
  if (!is_quantized(flow)) return flow;
  const std::vector<bool> flips = unsignable(flow);
  std::vector<TensorId> now;  // by old tensor
  const auto rewrite = [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    const std::optional<Conversion> narrowing = as_narrowing(flow, flow[old]);
    std::optional<Conversion> found = narrowing ? narrowing : as_widening(flow, flow[old]);
    if (!found && flips[old.index()]) {
      const auto shifted = [](double fill) { return std::optional(fill + 128); };
      return builder.add(retyped_move(std::move(tensor), DType::UInt8, std::identity(), shifted).value());
    }
    if (!found) return builder.add(std::move(tensor));
    const bool flipped = flips[(narrowing ? old : found->source.id).index()];
    if (!flipped && (!found->zero_point || !is_zero_point_zero(flow, *found))) return builder.add(std::move(tensor));
    found->source = builder.array(now[found->source.id.index()]);
    for (std::optional<Array>* parameter : {&found->scale, &found->zero_point}) {
      if (*parameter) *parameter = builder.array(now[(*parameter)->id.index()]);
    }
    if (flipped) found->zero_point = unsigned_zero_point(builder, found->zero_point);
    if (is_zero_point_zero(builder.flow(), *found)) found->zero_point.reset();
    if (!narrowing) return add_widening(builder, *found);
    return quantized(builder, found->source, found->scale.value(), found->zero_point,
                     flipped ? DType::UInt8 : found->dtype);
  };
  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    Array result = rewrite(builder, old, std::move(tensor));
    now.push_back(result.id);
    return result;
  });
}

Dataflow widen_in_readers(const Dataflow& flow) {
  if (!is_quantized(flow)) return flow;
  const Dataflow sunk = rewritten(flow, [](FlowBuilder& builder, TensorId, FlowTensor tensor) {
    const std::optional<Array> result = widened_view(builder, tensor, false);
    return result ? *result : builder.add(std::move(tensor));
  });
  return rewritten(sunk, [](FlowBuilder& builder, TensorId, FlowTensor tensor) {
    std::map<TensorId, TensorId> copies;
    for (const TensorId operand :
         tensor.as<flow::Computed>() != nullptr ? tensor.operands() : std::vector<TensorId>()) {
      const FlowTensor& source = builder.flow()[operand];
      if (!source.keeps_narrow && as_widening(builder.flow(), source)) copies[operand] = builder.add(source).id;
    }
    return builder.add(
        with_operands(std::move(tensor), [&](TensorId id) { return copies.contains(id) ? copies[id] : id; }));
  });
}

}  // namespace tilesmith
