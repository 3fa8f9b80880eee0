// quantize(relu(float32(sum) * scale + bias) / step) becomes quantize(max(float32(sum) * m + b, 0)), where m and b are
// computed ahead. The multiply-add is explicit, so every schedule rounds alike. The tensors in between stay as the
// model has them, for whatever else reads them.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "passes/patterns.h"
#include "passes/quantized_forms.h"
#include "passes/quantized_passes.h"
#include "passes/rewrite.h"

namespace tilesmith {
namespace {

constexpr double kMostMagnitude = 0x1p60;
constexpr size_t kMostLimits = 4;

// A tensor that is (sums + offset) * scale + shift, cut off at its limits. All but the sums are constants.
struct Chain {
  Array sums;  // whole numbers, in Int32 or Float32
  std::optional<Array> offset, scale, shift;
  std::vector<std::pair<Op, Array>> limits;
  std::vector<int> origins;

  Expr whole(const Indices& at) const {
    const Expr value = sums.at(at);
    return cast(DType::Float32, offset ? value + cast(sums.dtype, offset->broadcast(at)) : value);
  }
};

bool holds_whole_sums(const Dataflow& flow, const FlowTensor& tensor) {
  const auto is_centred = [&](TensorId id) {
    if (const std::vector<TensorId> inside = moved_operands(flow[id]); inside.size() == 1) id = inside.front();
    const std::optional<Conversion> widening = as_widening(flow, flow[id]);
    return widening && !widening->scale && is_integer(widening->source.dtype);
  };
  return is_contraction(tensor) && (tensor.dtype == DType::Int32 || std::ranges::all_of(tensor.operands(), is_centred));
}

class ScaleFolder {
 public:
  Array visit(FlowBuilder& builder, FlowTensor tensor) {
    builder_ = &builder;
    if (holds_whole_sums(builder.flow(), tensor)) {
      Array sums = builder.add(std::move(tensor));
      chains_[sums.id] = {sums};
      return sums;
    }
    const Stage* stage = elementwise_stage(tensor);
    if (stage == nullptr) return builder.add(std::move(tensor));
    if (std::optional<Array> result = folded(tensor)) return *std::move(result);
    std::optional<Chain> chain = chain_of(tensor, stage->body);
    if (chain) chain->origins = merged_origins(chain->origins, tensor.origins);
    Array result = builder.add(without_round_trips(std::move(tensor)));
    if (chain) chains_[result.id] = *std::move(chain);
    return result;
  }

 private:
  const Chain* chain_read(const FlowTensor& reader, const Expr& expr) const {
    const auto* load = expr.as<Load>();
    const auto found = load != nullptr ? chains_.find(load->access.tensor) : chains_.end();
    return found != chains_.end() && reads_in_place(builder_->flow(), reader, *load) ? &found->second : nullptr;
  }

  // Sums that are floats need not become integers on their way to a float.
  FlowTensor without_round_trips(FlowTensor tensor) const {
    Stage& stage = std::get<flow::Computed>(tensor.definition).stages.front();
    Indices at;
    for (const Index& index : stage.store.indices) at.push_back(index.affine);
    stage.body = transform(stage.body, [&](const Expr& part) {
      const auto* apply = part.as<Apply>();
      const bool is_cast = apply != nullptr && apply->op == Op::Cast && part.dtype() == DType::Float32;
      const Chain* chain = is_cast ? chain_read(tensor, apply->operands[0]) : nullptr;
      return chain != nullptr && is_float(chain->sums.dtype) ? chain->whole(at) : part;
    });
    return tensor;
  }

  std::optional<Array> constant_of(const FlowTensor& reader, const Expr& expr) const {
    if (const auto* number = expr.as<Literal>())
      return builder_->scalar(expr.dtype(), to_double(expr.dtype(), number->value));
    const auto* load = expr.as<Load>();
    if (load == nullptr || !is_fixed(builder_->flow(), load->access.tensor)) return std::nullopt;
    const std::optional<Dims> shape = aligned_shape(builder_->flow(), *elementwise_stage(reader), *load);
    return shape ? std::optional(builder_->reshape(builder_->array(load->access.tensor), *shape)) : std::nullopt;
  }

  std::optional<Chain> chain_of(const FlowTensor& reader, const Expr& expr, size_t depth = 0) const {
    if (const Chain* chain = chain_read(reader, expr)) return *chain;
    const auto* apply = expr.as<Apply>();
    if (apply == nullptr || apply->operands.size() > 2 || depth > kMostLimits) return std::nullopt;
    if (apply->op == Op::Cast) {
      std::optional<Chain> chain = chain_of(reader, apply->operands[0], depth + 1);
      const bool is_bare = chain && !chain->scale && !chain->offset && is_float(chain->sums.dtype);
      return expr.dtype() == DType::Float32 || (expr.dtype() == DType::Int32 && is_bare) ? chain : std::nullopt;
    }
    for (size_t side = 0; side < 2 && apply->operands.size() == 2; ++side) {
      std::optional<Chain> chain = chain_of(reader, apply->operands[side], depth + 1);
      const std::optional<Array> constant = chain ? constant_of(reader, apply->operands[1 - side]) : std::nullopt;
      if (constant) return extended(*std::move(chain), apply->op, *constant);
    }
    return std::nullopt;
  }

  std::optional<Chain> extended(Chain chain, Op op, const Array& constant) const {
    if (constant.dtype == DType::Int32) {
      if (op != Op::Add || chain.offset) return std::nullopt;
      chain.offset = constant;
    } else if ((op == Op::Min || op == Op::Max) && chain.scale && chain.limits.size() < kMostLimits) {
      if (!all_values(builder_->flow(), constant, [](double value) { return !std::isnan(value); })) return std::nullopt;
      chain.limits.emplace_back(op, constant);
    } else if (op == Op::Mul && chain.limits.empty()) {
      chain.scale = chain.scale ? builder_->apply(op, {*chain.scale, constant}) : constant;
      if (chain.shift) chain.shift = builder_->apply(op, {*chain.shift, constant});
    } else if (op == Op::Add && chain.scale && chain.limits.empty()) {
      chain.shift = chain.shift ? builder_->apply(op, {*chain.shift, constant}) : constant;
    } else {
      return std::nullopt;
    }
    return chain;
  }

  std::optional<Array> folded(const FlowTensor& tensor) const {
    const Dataflow& flow = builder_->flow();
    const std::optional<Conversion> narrowing = as_narrowing(flow, tensor);
    const auto found = narrowing ? chains_.find(narrowing->source.id) : chains_.end();
    if (!narrowing || found == chains_.end()) return std::nullopt;
    Chain chain = found->second;
    const Array& step = narrowing->scale.value();
    const auto is_moderate = [&](const Array& array) {
      return all_values(flow, array, [](double value) { return std::abs(value) <= kMostMagnitude; });
    };
    if (!chain.scale || !is_ordinary_scale(flow, step) || !is_moderate(*chain.scale) ||
        (chain.shift && !is_moderate(*chain.shift))) {
      return std::nullopt;
    }
    builder_->set_origins(merged_origins(chain.origins, tensor.origins));
    const auto in_steps = [&](const Array& array) { return builder_->apply(Op::Div, {array, step}); };
    const Array scale = in_steps(*chain.scale);
    const std::optional<Array> shift = chain.shift ? std::optional(in_steps(*chain.shift)) : std::nullopt;
    for (auto& [op, limit] : chain.limits) limit = in_steps(limit);
    const std::optional<Array>& zero_point = narrowing->zero_point;
    return builder_->compute(tensor.name, tensor.shape, [&](Stage&, const Indices& at) {
      Expr value = shift ? compute(Op::MulAdd, {chain.whole(at), scale.broadcast(at), shift->broadcast(at)})
                         : chain.whole(at) * scale.broadcast(at);
      for (const auto& [op, limit] : chain.limits) value = compute(op, {value, limit.broadcast(at)});
      return quantize(tensor.dtype, value,
                      zero_point ? cast(DType::Float32, zero_point->broadcast(at)) : literal(DType::Float32, 0.0));
    });
  }

  FlowBuilder* builder_ = nullptr;
  std::map<TensorId, Chain> chains_;  // by new tensor
};

}  // namespace

Dataflow fold_output_scales(const Dataflow& flow) {
  if (!is_quantized(flow)) return flow;
  ScaleFolder folder;
  return rewritten(flow, [&](FlowBuilder& builder, TensorId, FlowTensor tensor) {
    return folder.visit(builder, std::move(tensor));
  });
}

}  // namespace tilesmith
