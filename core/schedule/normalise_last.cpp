// Attention has far more scores than results, so it is cheaper to divide those:
//
//   P[i, k] = E[i, k] * S[i]                    Y[i, j] = (sum(k) E[i, k] * V[k, j]) * S[i]
//   Y[i, j] = sum(k) P[i, k] * V[k, j]    ->
//
// Only a softmax is taken. Its E is at most 1, so the sum can overflow only if V is near the top of the range.
#include <algorithm>

#include "compute/product.h"
#include "schedule/algorithms.h"
#include "schedule/apply.h"
#include "schedule/widening_pack.h"

namespace tilesmith {
namespace {

// The one stage that writes what `value` loads, at affine indices and with no padding.
std::optional<StageId> writer_of(const State& state, const Expr& value) {
  const auto* load = value.as<Load>();
  if (load == nullptr || !load->access.is_affine() || !load->access.guards.empty()) return std::nullopt;
  const std::vector<StageId> writers = state.writers(load->access.tensor);
  return writers.size() == 1 ? std::optional(writers[0]) : std::nullopt;
}

bool is_exponential_over_its_sum(const State& state, const Stage& stage) {
  const auto* last = stage.body.as<Apply>();
  if (stage.reducer || last == nullptr || last->op != Op::Mul) return false;
  const std::optional<StageId> powers = writer_of(state, last->operands[0]), sums = writer_of(state, last->operands[1]);
  if (!powers || !sums) return false;
  const auto* power = state.stage(*powers).body.as<Apply>();
  return power != nullptr && power->op == Op::Exp && state.stage(*sums).reducer == Op::Add &&
         writer_of(state, state.stage(*sums).body) == powers;
}

}  // namespace

std::optional<StageId> softmax_of(const State& state, StageId id) {
  const Stage& stage = state.stage(id);
  const std::optional<Product> product = match_product(stage);
  const std::optional<StageId> softmax = product ? writer_of(state, product->factors[0].value) : std::nullopt;
  if (!softmax || !is_exponential_over_its_sum(state, state.stage(*softmax)) ||
      state.readers(state.stage(*softmax).store.tensor) != std::vector{id}) {
    return std::nullopt;
  }
  State merged = state;
  if (apply(merged, step::Inline{*softmax})) return std::nullopt;
  const Expr share = merged.stage(id).body.as<Apply>()->operands[0].as<Apply>()->operands[1];
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    if (stage.axes[axis].reduction && changes_along(share, axis)) return std::nullopt;
  }
  return softmax;
}

Fault apply_normalise_last(State& state, StageId id) {
  const std::optional<StageId> softmax = softmax_of(state, id);
  if (!softmax) return refuse("{} is not a product that sums along the rows of a softmax", state.stage(id).name);
  if (Fault fault = apply(state, step::Inline{*softmax})) return fault;
  Stage& stage = state.dag.stages[id.index()];
  const std::vector<Expr> factors = stage.body.as<Apply>()->operands;
  const std::vector<Expr>& power_and_share = factors[0].as<Apply>()->operands;
  stage.body = power_and_share[0] * factors[1];
  stage.epilogue = with_total(stage.epilogue, reduced(stage.body.dtype()) * power_and_share[1]);
  return std::nullopt;
}

}  // namespace tilesmith
