#include "compute/paired_product.h"

#include <algorithm>
#include <span>

namespace tilesmith {
namespace {

std::span<const Expr> operands_of(const Expr& expr, Op op) {
  const auto* apply = expr.as<Apply>();
  return apply != nullptr && apply->op == op ? std::span(apply->operands) : std::span<const Expr>();
}

// The tensor that the first of two loads reads, if `expr` combines them with `op`.
TensorId first_of_two_loads(const Expr& expr, Op op) {
  const std::span<const Expr> loads = operands_of(expr, op);
  const auto is_read = [](const Expr& one) { return one.as<Load>() != nullptr && one.as<Load>()->access.is_affine(); };
  return !loads.empty() && std::ranges::all_of(loads, is_read) ? loads[0].as<Load>()->access.tensor : TensorId();
}

}  // namespace

std::optional<PairedProduct> match_paired_product(const Stage& stage) {
  if (stage.reducer != Op::Add || stage.body.dtype() != DType::Float32) return std::nullopt;
  const std::span<const Expr> addends = operands_of(stage.body, Op::Add);
  if (addends.empty()) return std::nullopt;
  const TensorId input = first_of_two_loads(addends[1], Op::Mul);
  const std::span<const Expr> sums = operands_of(addends[0], Op::Mul);
  const auto adds_to_input = [&](const Expr& sum) { return first_of_two_loads(sum, Op::Add) == input; };
  if (!input.valid() || sums.empty() || !std::ranges::all_of(sums, adds_to_input)) return std::nullopt;
  const std::span<const Expr> third = operands_of(addends[1], Op::Mul);
  return PairedProduct{{addends[0], addends[1]}, third[0], third[1]};
}

}  // namespace tilesmith
