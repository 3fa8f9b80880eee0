#include <cmath>
#include <string>

#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/sensitivity.h"
#include "passes/simplify.h"

namespace tilesmith {
namespace {

const Stage* window_stage(const FlowTensor& tensor) {
  const auto* computed = tensor.as<flow::Computed>();
  return tensor.channels_last && computed != nullptr && computed->stages.size() == 1 ? computed->stages.data()
                                                                                     : nullptr;
}

// The mean of a window in each image and channel, with no padding.
bool is_average(const FlowTensor& tensor) {
  const Stage* stage = window_stage(tensor);
  if (stage == nullptr || stage->reducer != Op::Add || stage->body.as<Load>() == nullptr || !stage->epilogue)
    return false;
  const auto* scaling = stage->epilogue.as<Apply>();
  if (scaling == nullptr || scaling->operands[0].as<Reduced>() == nullptr) return false;
  const Size terms = term_count(*stage);
  const auto* share = scaling->op == Op::Mul && terms.is_fixed() ? scaling->operands[1].as<Literal>() : nullptr;
  const bool averages = share != nullptr ? std::abs(share->value.real * static_cast<double>(terms.fixed()) - 1) < 1e-6
                                         : scaling->op == Op::Div && as_varying_size(scaling->operands[1]) == terms;
  const Access& source = stage->body.as<Load>()->access;
  return averages && source.guards.empty() && source.indices[1].affine == Affine::variable(1);
}

// The image that a convolution reads, if each output comes from the pixel at its own position alone.
TensorId pointwise_source(const Dataflow& flow, const FlowTensor& tensor) {
  const Stage* stage = window_stage(tensor);
  const auto factors = stage != nullptr && !stage->epilogue ? product_factors(*stage) : std::nullopt;
  if (!factors || factors->first->access.tensor == factors->second->access.tensor) return {};
  const Access& image = factors->first->access;
  for (int d = 0; d < tensor.rank(); ++d) {
    if (d == 1) continue;
    const Affine& index = stage->store.indices[d].affine;
    if (index.terms().size() != 1 || image.indices[d].affine != index ||
        flow[image.tensor].shape[d] != tensor.shape[d]) {
      return {};
    }
  }
  return image.tensor;
}

// The same computation from another source, with the given sizes.
Array resized(FlowBuilder& builder, FlowTensor tensor, TensorId from, TensorId to, const Dims& shape) {
  tensor = with_operands(std::move(tensor), [&](TensorId id) { return id == from ? to : id; });
  Stage& stage = std::get<flow::Computed>(tensor.definition).stages.front();
  for (int d = 0; d < tensor.rank(); ++d) {
    if (shape[d] != tensor.shape[d])
      stage.axes[stage.store.indices[d].affine.terms().front().variable].resize(shape[d]);
  }
  tensor.shape = shape;
  return builder.add(std::move(tensor));
}

// The product, if `tensor` adds a bias for each channel to one.
TensorId before_bias(const Dataflow& flow, const FlowTensor& tensor) {
  const std::optional<Binary> sum = as_binary(tensor);
  if (!sum || sum->op != Op::Add || !reads_in_place(flow, tensor, *sum->left)) return {};
  const std::optional<Dims> bias = aligned_shape(flow, *sum->stage, *sum->right);
  const bool by_channel = bias && is_fixed(flow, sum->right->access.tensor) && count_of(*bias) == bias->at(1);
  return by_channel ? sum->left->access.tensor : TensorId();
}

TensorId pooled_product(const Dataflow& flow, TensorId pooled) {
  const TensorId product = before_bias(flow, flow[pooled]);
  return product.valid() ? product : pooled;
}

}  // namespace

Dataflow pool_first(const Dataflow& flow) {
  const Readers readers = readers_of(flow);
  const std::vector<Stake> stakes = last_bit_stakes(flow, ValueFacts(flow));
  const auto is_private = [&](TensorId id) { return readers[id.index()].size() == 1; };
  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor pool) {
    if (!is_average(pool)) return builder.add(std::move(pool));
    const TensorId old_pooled = flow[old].operands().front();
    const TensorId pooled = pool.operands().front();
    const TensorId product = pooled_product(builder.flow(), pooled);
    const TensorId image = pointwise_source(builder.flow(), builder.flow()[product]);
    if (!image.valid() || !is_private(old_pooled) || !is_private(pooled_product(flow, old_pooled)) ||
        2 * typical_count(pool) > typical_count(builder.flow()[pooled]) ||
        must_stay_exact(builder.flow(), builder.flow()[product], stakes[old.index()])) {
      return builder.add(std::move(pool));
    }
    const Dims shape = pool.shape;
    Dims narrow = shape;
    narrow[1] = builder.flow()[image].shape[1];
    const Dims sizes(shape.begin() + 2, shape.end());
    pool.title = {"average pool", narrow[1].text(), sizes};
    const Array small = resized(builder, std::move(pool), pooled, image, narrow);
    FlowTensor convolution = builder.flow()[product];
    convolution.title.image = sizes;
    Array result = resized(builder, std::move(convolution), image, small.id, shape);
    return product == pooled ? result : resized(builder, builder.flow()[pooled], product, result.id, shape);
  });
}

}  // namespace tilesmith
