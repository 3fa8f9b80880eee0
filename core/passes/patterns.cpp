#include "passes/patterns.h"

#include <algorithm>

#include "compute/nibble_product.h"
#include "compute/product.h"

namespace tilesmith {
namespace {

// The operation at the top of `expr`, if both of its operands are loads.
const Apply* over_two_loads(const Expr& expr) {
  const auto* apply = expr.as<Apply>();
  const auto is_load = [](const Expr& operand) { return operand.as<Load>() != nullptr; };
  return apply != nullptr && apply->operands.size() == 2 && std::ranges::all_of(apply->operands, is_load) ? apply
                                                                                                          : nullptr;
}

}  // namespace

bool is_fixed(const Dataflow& flow, TensorId id) { return id.valid() && flow[id].as<flow::Fixed>() != nullptr; }

bool varies(const Dataflow& flow) {
  return std::ranges::any_of(flow.tensors, [](const FlowTensor& tensor) { return !is_fixed(tensor.shape); });
}

int64_t typical_count(const FlowTensor& tensor) {
  int64_t count = 1;
  for (const Size& size : tensor.shape) count *= std::clamp(size.typical(), size.low(), size.high());
  return count;
}

Size term_count(const Stage& stage) {
  Size count = 1;
  for (const Axis& axis : stage.axes) count *= axis.reduction ? axis.size() : 1;
  return count;
}

std::optional<Size> as_varying_size(const Expr& expr) {
  const auto* apply = expr.as<Apply>();
  const auto* size = (apply != nullptr && apply->op == Op::Cast ? apply->operands[0] : expr).as<AxisValue>();
  if (size == nullptr || !size->value.is_constant() || size->varying.is_fixed()) return std::nullopt;
  return size->varying + size->value.constant();
}

const Stage* elementwise_stage(const FlowTensor& tensor) {
  const auto* computed = tensor.as<flow::Computed>();
  if (computed == nullptr || computed->stages.size() != 1) return nullptr;
  const Stage& stage = computed->stages.front();
  if (stage.reducer || stage.ordered || !stage.store.guards.empty() || std::ssize(stage.axes) != tensor.rank()) {
    return nullptr;
  }
  for (int d = 0; d < tensor.rank(); ++d) {
    if (stage.store.indices[d].affine != Affine::variable(d)) return nullptr;
  }
  return &stage;
}

std::optional<Dims> aligned_shape(const Dataflow& flow, const Stage& stage, const Load& load) {
  if (!load.access.guards.empty() || !load.access.is_affine()) return std::nullopt;
  const Dims& source = flow[load.access.tensor].shape;
  Dims shape(stage.axes.size(), 1);
  int previous = -1;
  for (size_t d = 0; d < source.size(); ++d) {
    if (source[d] == 1) continue;
    const Affine index = without_unit_axes(load.access.indices[d].affine, stage);
    const int axis = index.is_constant() ? -1 : index.terms().front().variable;
    if (axis <= previous || index != Affine::variable(axis) || stage.axes[axis].size() != source[d])
      return std::nullopt;
    shape[previous = axis] = source[d];
  }
  return shape;
}

bool reads_in_place(const Dataflow& flow, const FlowTensor& reader, const Load& load) {
  const Stage* stage = elementwise_stage(reader);
  return stage != nullptr && flow[load.access.tensor].shape == reader.shape &&
         aligned_shape(flow, *stage, load) == reader.shape;
}

std::optional<Binary> as_binary(const FlowTensor& tensor) {
  const Stage* stage = elementwise_stage(tensor);
  const Apply* apply = stage == nullptr ? nullptr : over_two_loads(stage->body);
  if (apply == nullptr) return std::nullopt;
  return Binary{apply->op, stage, apply->operands[0].as<Load>(), apply->operands[1].as<Load>()};
}

std::optional<std::pair<const Load*, const Load*>> product_factors(const Stage& stage) {
  const std::optional<Product> product = match_product(stage);
  if (!product || !product->has_plain_operands()) return std::nullopt;
  return std::pair(product->factors[0].load(), product->factors[1].load());
}

bool is_contraction(const FlowTensor& tensor) {
  const auto* computed = tensor.as<flow::Computed>();
  return computed != nullptr && std::ranges::any_of(computed->stages, [](const Stage& stage) {
           const std::optional<Product> product = match_product(stage);
           return (product && product->has_two_operands()) || match_nibble_product(stage);
         });
}

}  // namespace tilesmith
