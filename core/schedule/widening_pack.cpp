#include "schedule/widening_pack.h"

#include <algorithm>
#include <optional>

#include "compute/narrow_product.h"
#include "compute/product.h"

namespace tilesmith {

Expr factor_to_widen(const State& state, StageId stage, TensorId tensor) {
  const Stage& own = state.stage(stage);
  const std::optional<Product> product = match_product(own);
  if (!product || product->dtype != DType::Float32 || narrow_operands(own) || state.is_constant(own.store.tensor))
    return {};
  for (const Factor& factor : product->factors) {
    if (!factor.read || factor.is_plain() || factor.load()->access.tensor != tensor) continue;
    bool is_constant = product->has_two_operands();
    visit(factor.value, [&](const Expr& part) {
      const auto* load = part.as<Load>();
      is_constant = is_constant && (load == nullptr || state.is_constant(load->access.tensor));
    });
    // The other factor, or the epilogue, would take the wide copy for the narrow values.
    const auto reads_too = [&](const Expr& other) {
      bool found = false;
      visit(other, [&](const Expr& part) { found = found || part.node() == factor.read.node(); });
      return found;
    };
    const Factor& other = product->factors[&factor == product->factors.data() ? 1 : 0];
    if (is_constant && !reads_too(other.value) && !reads_too(own.epilogue)) return factor.value;
  }
  return {};
}

Expr widened_by(const State& state, const step::Pack& pack) {
  const bool is_second =
      pack.loop && std::ranges::count(state.nest(pack.stage).packs, step::Pack{pack.stage, pack.tensor}) > 0;
  return is_second ? factor_to_widen(state, pack.stage, pack.tensor) : Expr();
}

const step::Pack* widening_pack(const State& state, StageId stage) {
  for (const step::Pack& pack : state.nest(stage).packs) {
    if (widened_by(state, pack)) return &pack;
  }
  return nullptr;
}

bool changes_along(const Expr& expr, int axis) {
  bool found = false;
  visit(expr, [&](const Expr& part) {
    if (const auto* value = part.as<AxisValue>()) found |= value->value.coefficient(axis) != 0;
    if (const auto* load = part.as<Load>()) found |= depends_on(load->access, axis);
  });
  return found;
}

}  // namespace tilesmith
