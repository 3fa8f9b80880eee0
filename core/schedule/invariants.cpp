#include "schedule/invariants.h"

#include <algorithm>
#include <utility>

#include "compute/product.h"
#include "schedule/state.h"

namespace tilesmith {
namespace {

bool differs_between_terms(const Stage& stage, const Expr& expr) {
  bool found = false;
  visit(expr, [&](const Expr& part) {
    for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
      if (!stage.axes[axis].reduction) continue;
      if (const auto* value = part.as<AxisValue>()) found |= value->value.coefficient(axis) != 0;
      if (const auto* load = part.as<Load>()) found |= depends_on(load->access, axis);
    }
  });
  return found;
}

}  // namespace

std::vector<Expr> invariant_parts(const Stage& stage) {
  const auto* last = stage.body.as<Apply>();
  if (!stage.reducer || last == nullptr || match_product(stage) || !differs_between_terms(stage, stage.body)) return {};
  std::vector<Expr> parts = last->operands;
  std::erase_if(parts,
                [&](const Expr& part) { return part.as<Apply>() == nullptr || differs_between_terms(stage, part); });
  return parts;
}

bool holds_coefficients(const Tensor& tensor, const Stage& stage) {
  if (tensor.role != Role::Table) return false;
  return tensor.dtype == DType::Float32 || (is_integer(tensor.dtype) && byte_size(tensor.dtype) <= 4 &&
                                            tensor.dtype == stage.body.dtype() && match_product(stage));
}

Expr repeated_work(const Stage& stage) {
  const std::vector<Expr> parts = invariant_parts(stage);
  if (parts.empty()) return stage.body;
  Apply last = *stage.body.as<Apply>();
  for (Expr& operand : last.operands) {
    if (std::ranges::count(parts, operand.node(), &Expr::node) > 0) operand = literal(operand.dtype(), 1.0);
  }
  return Expr({stage.body.dtype(), std::move(last)});
}

}  // namespace tilesmith
