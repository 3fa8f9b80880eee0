#include <algorithm>
#include <functional>
#include <map>

#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/sensitivity.h"
#include "passes/simplify.h"

namespace tilesmith {
namespace {

constexpr size_t kMostFoldedNodes = 16;  // each is a pass over the weights
constexpr int64_t kLargestConstant = 1 << 22;
constexpr double kMostGain = 0x1p24;  // either way, so that ordinary weights stay far from overflow and underflow
constexpr double kModerate = 0x1p60;
constexpr double kLargestMovedBias = 0x1p20;  // adding and subtracting a larger one is a way to round

// A tensor that equals `product + bias`, and is the only reader of both.
struct Linear {
  Array product;
  std::optional<Array> bias;  // a constant of the same rank
  std::vector<int> origins;
  TensorId start;   // the product as the model has it, in the old dataflow
  double gain = 1;  // the most that a weight has been multiplied by
};

bool is_within(double size, double limit) { return size == 0 || (size >= 1 / limit && size <= limit); }

// The index that a stage stores at, in terms of the dimensions of the weights that it reads.
std::optional<Affine> in_weight_dimensions(const Stage& stage, const Affine& stored, const Access& weights,
                                           const Dims& weight_shape) {
  const auto dimension_with = [&](const Affine& index, const Size& extent) -> std::optional<Affine> {
    for (int d = 0; d < std::ssize(weights.indices); ++d) {
      if (weight_shape[d] == extent && without_unit_axes(weights.indices[d].affine, stage) == index) {
        return Affine::variable(d);
      }
    }
    return std::nullopt;
  };
  const Affine index = without_unit_axes(stored, stage);
  if (auto whole = dimension_with(index, index.bounds(stage.axis_ranges()).high + 1)) return whole;
  Affine result = index.constant();
  for (const auto [axis, coefficient] : index.terms()) {
    const std::optional<Affine> dimension = dimension_with(Affine::variable(axis), stage.axes[axis].size());
    if (!dimension) return std::nullopt;
    result.add(*dimension, coefficient);
  }
  return result;
}

// Constant weights, and for each of their elements the one element of a scale that it meets.
struct ScaledWeights {
  TensorId weights;
  Indices in_scale;
  bool operator==(const ScaledWeights&) const = default;
};

std::optional<ScaledWeights> weights_of(const Dataflow& flow, const Stage& stage, const Dims& scale) {
  const auto factors = product_factors(stage);
  if (!factors || stage.epilogue || factors->first->access.tensor == factors->second->access.tensor)
    return std::nullopt;
  const Access& weights = (is_fixed(flow, factors->second->access.tensor) ? factors->second : factors->first)->access;
  if (!is_fixed(flow, weights.tensor) || !weights.guards.empty() || !weights.is_affine()) return std::nullopt;
  ScaledWeights found{weights.tensor, Indices(scale.size())};
  for (size_t d = 0; d < scale.size(); ++d) {
    if (scale[d] == 1) continue;
    const std::optional<Affine> index =
        in_weight_dimensions(stage, stage.store.indices[d].affine, weights, flow[weights.tensor].shape);
    if (!index) return std::nullopt;
    found.in_scale[d] = *index;
  }
  return found;
}

// `op` is Mul or Div.
std::optional<Array> with_scaled_weights(FlowBuilder& builder, const Array& product, Op op, const Array& scale) {
  FlowTensor tensor = builder.definition(product);
  std::optional<ScaledWeights> found;
  for (const Stage& stage : tensor.as<flow::Computed>()->stages) {
    if (!stage.reducer && stage.body.as<Literal>() != nullptr && stage.body.as<Literal>()->value == Scalar{}) continue;
    const std::optional<ScaledWeights> own = weights_of(builder.flow(), stage, scale.shape);
    if (!own || (found && *found != *own)) return std::nullopt;
    found = own;
  }
  const Array weights = builder.array(found.value().weights);
  const Array scaled = builder.compute("weights", weights.shape, [&](Stage&, const Indices& at) {
    return compute(op, {weights.at(at), scale.at(found->in_scale)});
  });
  return builder.add(with_operands(std::move(tensor), [&](TensorId id) { return id == weights.id ? scaled.id : id; }));
}

std::optional<Linear> extended(FlowBuilder& builder, Linear linear, Op op, const Array& constant) {
  if (op == Op::Mul || op == Op::Div) {
    const std::optional<Array> product = with_scaled_weights(builder, linear.product, op, constant);
    if (!product) return std::nullopt;
    linear.product = *product;
  }
  if (linear.bias) {
    linear.bias = builder.apply(op, {*linear.bias, constant});
  } else if (op == Op::Add || op == Op::Sub) {
    linear.bias = op == Op::Add ? constant : builder.apply(Op::Neg, {constant});
  }
  return linear;
}

class Folder {
 public:
  explicit Folder(const Dataflow& flow)
      : before_(flow), readers_(readers_of(flow)), stakes_(last_bit_stakes(flow, ValueFacts(flow))) {}

  Array visit(FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    if (std::optional<Linear> linear = continued(builder, old, tensor)) {
      builder.set_origins(linear->origins = merged_origins(linear->origins, tensor.origins));
      linear_[old] = *linear;
      if (linear->bias) {
        return builder.map("bias", {linear->product, *linear->bias}, [](const auto& e) { return e[0] + e[1]; });
      }
      FlowTensor product = builder.definition(linear->product);
      product.origins = linear->origins;
      return builder.add(std::move(product));
    }
    const bool starts = is_contraction(tensor) && tensor.dtype == DType::Float32;
    Array result = builder.add(std::move(tensor));
    if (starts) linear_[old] = {result, std::nullopt, before_[old].origins, old};
    return result;
  }

 private:
  std::optional<Linear> continued(FlowBuilder& builder, TensorId old, const FlowTensor& tensor) {
    const std::optional<Binary> was = as_binary(before_[old]);
    if (!was || was->op < Op::Add || was->op > Op::Div) return std::nullopt;
    const bool swapped = (was->op == Op::Add || was->op == Op::Mul) && is_fixed(before_, was->left->access.tensor);
    const Load& value = *(swapped ? was->right : was->left);
    const auto linear = linear_.find(value.access.tensor);
    if (linear == linear_.end() || readers_[value.access.tensor.index()].size() != 1) return std::nullopt;
    if (linear->second.origins.size() >= kMostFoldedNodes) return std::nullopt;
    const Binary now = as_binary(tensor).value();
    const Load& constant = *(swapped ? now.left : now.right);
    const std::optional<Dims> shape = aligned_shape(builder.flow(), *now.stage, constant);
    if (!shape || !is_fixed(builder.flow(), constant.access.tensor) || !reads_in_place(before_, before_[old], value)) {
      return std::nullopt;
    }
    const std::optional<double> gain =
        harmless_gain(builder.flow(), linear->second, now.op, constant.access.tensor, stakes_[old.index()]);
    if (!gain) return std::nullopt;
    Linear longer = linear->second;
    longer.gain = *gain;
    return extended(builder, longer, now.op, builder.reshape(builder.array(constant.access.tensor), *shape));
  }

  // The gain with `constant` folded in as well, unless that could change more than a last bit that nothing depends on.
  std::optional<double> harmless_gain(const Dataflow& flow, const Linear& linear, Op op, TensorId constant,
                                      Stake stake) const {
    const bool scales = op == Op::Mul || op == Op::Div;
    if (!scales && !linear.bias) return linear.gain;
    if (linear.bias) {
      const std::optional<Magnitudes> bias = magnitudes_of(flow, linear.bias->id, kLargestConstant);
      if (!bias || bias->most > kLargestMovedBias) return std::nullopt;
    }
    const FlowTensor& product = before_[linear.start];
    const std::optional<Magnitudes> sizes = magnitudes_of(flow, constant, kLargestConstant);
    if (!sizes || (!(scales && sizes->powers_of_two) && must_stay_exact(before_, product, stake))) return std::nullopt;
    if (!scales) return linear.gain;
    // Only the largest factor counts, since a batch norm scales its dead channels by next to nothing.
    const double gain = op == Op::Mul ? linear.gain * sizes->most : linear.gain / sizes->least;
    const auto is_extreme = [&](TensorId factor) {
      const std::optional<Magnitudes> weights = magnitudes_of(before_, factor);
      return weights && !is_within(weights->most, kModerate);
    };
    if (!is_within(gain, kMostGain) || sizes->most > kModerate || std::ranges::any_of(product.operands(), is_extreme)) {
      return std::nullopt;
    }
    return gain;
  }

  const Dataflow& before_;
  const Readers readers_;
  const std::vector<Stake> stakes_;
  std::map<TensorId, Linear> linear_;  // by old tensor
};

}  // namespace

Dataflow fold_into_weights(const Dataflow& flow) {
  Folder folder(flow);
  return rewritten(flow, std::bind_front(&Folder::visit, &folder));
}

}  // namespace tilesmith
