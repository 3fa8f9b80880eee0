#include <map>

#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/sensitivity.h"
#include "passes/simplify.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

// A scale beyond this, either way, may be what keeps the product in range.
constexpr double kMostScale = 0x1p16;

// A tensor that is another times, or divided by, one constant number.
struct Scaled {
  TensorId value;
  TensorId number;
  Op op;
};

std::optional<Scaled> as_scaled(const Dataflow& flow, TensorId id) {
  const std::optional<Binary> binary = as_binary(flow[id]);
  if (!binary || (binary->op != Op::Mul && binary->op != Op::Div) || flow[id].dtype != DType::Float32)
    return std::nullopt;
  const bool swapped = binary->op == Op::Mul && is_fixed(flow, binary->left->access.tensor);
  const Load& value = *(swapped ? binary->right : binary->left);
  const Access& number = (swapped ? binary->left : binary->right)->access;
  if (!is_fixed(flow, number.tensor) || flow[number.tensor].size() != 1 || !number.guards.empty() ||
      !reads_in_place(flow, flow[id], value)) {
    return std::nullopt;
  }
  return Scaled{value.access.tensor, number.tensor, binary->op};
}

// The views that `id` is, over another base.
TensorId rebased(FlowBuilder& builder, TensorId id, TensorId base) {
  const FlowTensor view = builder.flow()[id];
  if (!view_source(view).valid()) return base;
  const TensorId source = rebased(builder, view_source(view), base);
  return builder.add(with_operands(view, [&](TensorId) { return source; })).id;
}

bool has_one_reader(const Dataflow& flow, const Readers& readers, TensorId id) {
  while (id.valid() && readers[id.index()].size() == 1) id = view_source(flow[id]);
  return !id.valid();
}

// Its two factors, if it is a plain product of different tensors.
std::vector<TensorId> plain_factors(const FlowTensor& tensor) {
  if (!is_contraction(tensor)) return {};
  const std::vector<Stage>& stages = tensor.as<flow::Computed>()->stages;
  if (stages.size() != 1 || stages[0].epilogue || !product_factors(stages[0])) return {};
  const auto [a, b] = product_factors(stages[0]).value();
  if (!a->access.guards.empty() || !b->access.guards.empty() || a->access.tensor == b->access.tensor) return {};
  return a->access.is_affine() && b->access.is_affine() ? tensor.operands() : std::vector<TensorId>{};
}

}  // namespace

Dataflow hoist_scales(const Dataflow& flow) {
  const Readers readers = readers_of(flow);
  const std::vector<Stake> stakes = last_bit_stakes(flow, ValueFacts(flow));
  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    const std::vector<TensorId> old_factors = plain_factors(flow[old]);
    const std::vector<TensorId> factors = plain_factors(tensor);
    std::map<TensorId, TensorId> unscaled;
    std::optional<Array> scale;
    std::vector<int> origins;
    for (size_t i = 0; i < factors.size() && factors.size() == old_factors.size(); ++i) {
      const TensorId base = view_base(builder.flow(), factors[i]);
      const std::optional<Scaled> scaled = as_scaled(builder.flow(), base);
      if (!scaled || !has_one_reader(flow, readers, old_factors[i])) continue;
      const Magnitudes size = magnitudes_of(builder.flow(), scaled->number).value();
      if (size.most > kMostScale || size.most < 1 / kMostScale) continue;
      if (!size.powers_of_two && must_stay_exact(flow, flow[old], stakes[old.index()])) continue;
      origins = merged_origins(origins, builder.flow()[base].origins);
      unscaled[factors[i]] = rebased(builder, factors[i], scaled->value);
      const Array number = builder.reshape(builder.array(scaled->number), {});
      scale = builder.apply(scaled->op, {scale ? *scale : builder.scalar(DType::Float32, 1), number});
    }
    if (!scale) return builder.add(std::move(tensor));
    const Array product = builder.add(
        with_operands(std::move(tensor), [&](TensorId id) { return unscaled.contains(id) ? unscaled.at(id) : id; }));
    builder.set_origins(origins);
    return builder.apply(Op::Mul, {product, *scale});
  });
}

}  // namespace tilesmith
