// Both analyses walk from the outputs back, and ask of each operation what its operands have at stake.
#include "passes/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "compute/product.h"
#include "passes/patterns.h"

namespace tilesmith {
namespace {

constexpr int64_t kMostInspectedWeights = 1 << 22;
constexpr int kFilterBits = 10;  // too few for trained weights, even if they were stored as bfloat16

// Whole numbers, or small multiples of one power of two.
bool is_hand_made(const TensorData& weights) {
  double most = 0;
  for (int64_t i = 0; i < weights.size(); ++i) most = std::max(most, std::abs(weights.real_at(i)));
  const double unit = most == 0 ? 1 : std::min(1.0, std::exp2(std::logb(most) - kFilterBits));
  const auto is_multiple = [&](int64_t i) { return std::remainder(weights.real_at(i), unit) == 0; };
  return std::ranges::all_of(std::views::iota(int64_t{0}, weights.size()), is_multiple);
}

// Of two plain loads, or of narrow floats and weights that are widened.
bool is_real_product(const Stage& stage) {
  const std::optional<Product> product = match_product(stage);
  return product && (product->has_plain_operands() || (product->has_two_operands() && is_float(product->dtype)));
}

// Invalid if neither factor is constant.
TensorId weights_of(const Dataflow& flow, const FlowTensor& product) {
  const std::vector<TensorId> factors = product.operands();
  const auto found = std::ranges::find_if(factors, [&](TensorId id) { return is_fixed(flow, id); });
  return found != factors.end() ? *found : TensorId();
}

bool has_trained_weights(const Dataflow& flow, const FlowTensor& product) {
  const TensorId weights = weights_of(flow, product);
  const auto is_sum = [](const Stage& stage) { return stage.reduction_size() > 1; };
  if (!weights.valid() || std::ranges::none_of(product.as<flow::Computed>()->stages, is_sum)) return false;
  return flow[weights].size().high() > kMostInspectedWeights || !is_hand_made(flow[weights].as<flow::Fixed>()->value());
}

// With `point` for `x`, and an arbitrary number for all else that is loaded.
std::optional<Scalar> value_at(const Expr& expr, const Expr& x, const Expr& point) {
  if (expr.node() == x.node()) return point.as<Literal>()->value;
  if (expr.as<Load>() != nullptr) return make_scalar(expr.dtype(), 0.75);
  if (const auto* constant = expr.as<Literal>()) return constant->value;
  const auto* apply = expr.as<Apply>();
  if (apply == nullptr || apply->operands.size() > 2) return std::nullopt;
  std::vector<Scalar> values;
  for (const Expr& operand : apply->operands) {
    const std::optional<Scalar> value = value_at(operand, x, point);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  std::vector<const Scalar*> rows;
  for (const Scalar& value : values) rows.push_back(&value);
  Scalar result;
  apply_op(apply->op, apply->operands.back().dtype(), expr.dtype(), rows, {&result, 1});
  return result;
}

// A choice between two formulas that meet where it changes, as in a leaky ReLU.
bool is_seamless(const Apply& choice) {
  const auto* test = choice.op == Op::Select ? choice.operands[0].as<Apply>() : nullptr;
  if (test == nullptr || test->op != Op::Less || test->operands[1].as<Literal>() == nullptr) return false;
  const auto at_seam = [&](int branch) {
    return value_at(choice.operands[branch], test->operands[0], test->operands[1]);
  };
  return at_seam(1) && at_seam(1) == at_seam(2);
}

// The choice, by two magnitudes, of a value that pivot_means subtracts and adds back. Either gives the same mean.
bool chooses_pivot(const Apply& choice) {
  const auto* test = choice.op == Op::Select ? choice.operands[0].as<Apply>() : nullptr;
  const auto is_magnitude = [](const Expr& x) { return x.as<Apply>() != nullptr && x.as<Apply>()->op == Op::Abs; };
  return test != nullptr && test->op == Op::Less && std::ranges::all_of(test->operands, is_magnitude);
}

// What an operation asks of one of its operands, given the stake in its result.
using Rule = std::function<Stake(const Expr& result, size_t operand, Stake stake)>;
// What a reduction asks of its terms.
using TermRule = std::function<Stake(const FlowTensor& tensor, const Stage& stage, Stake stake)>;

class BackwardWalk {
 public:
  BackwardWalk(const Dataflow& flow, Rule rule, TermRule term_rule)
      : flow_(flow),
        rule_(std::move(rule)),
        term_rule_(std::move(term_rule)),
        stakes_(flow.tensors.size()),
        inner_(flow.tensors.size()) {
    for (const FlowPort& port : flow.outputs) stakes_[port.tensor.index()] = Stake::Output;
    for (size_t t = stakes_.size(); t-- > 0;) walk_tensor(TensorId(t));
  }

  const std::vector<Stake>& stakes() const { return stakes_; }
  const std::vector<Stake>& inner() const { return inner_; }  // the most that any part of a tensor's formula has

 private:
  static void raise(Stake& stake, Stake to) { stake = std::max(stake, to); }

  void walk_tensor(TensorId id) {
    const Stake stake = stakes_[id.index()];
    const auto* computed = flow_[id].as<flow::Computed>();
    if (computed == nullptr) {
      for (const TensorId source : flow_[id].operands()) raise(stakes_[source.index()], stake);
      return;
    }
    for (const Stage& stage : computed->stages) {
      const Stake total = stage.epilogue ? walk(id, stage.epilogue, stake) : stake;
      walk(id, stage.body, stage.reducer ? term_rule_(flow_[id], stage, total) : total);
      for (const Index& index : stage.store.indices) walk(id, index.loaded, Stake::None);
    }
  }

  // Gives the stake in the reduction's result.
  Stake walk(TensorId id, const Expr& expr, Stake stake) {
    std::vector<Expr> parts;
    visit(expr, [&](const Expr& part) { parts.push_back(part); });
    std::unordered_map<const ExprNode*, Stake> stakes = {{expr.node(), stake}};
    std::unordered_set<const ExprNode*> seams;
    Stake reduced = Stake::None;
    for (const Expr& part : std::views::reverse(parts)) {
      const Stake own = stakes[part.node()];
      raise(inner_[id.index()], own);
      if (part.as<Reduced>() != nullptr) raise(reduced, own);
      const auto* load = part.as<Load>();
      if (load != nullptr && load->access.tensor.valid()) raise(stakes_[load->access.tensor.index()], own);
      const auto* apply = part.as<Apply>();
      if (apply == nullptr || seams.contains(part.node())) continue;
      if (is_seamless(*apply) || chooses_pivot(*apply)) seams.insert(apply->operands[0].node());
      for (size_t i = 0; i < apply->operands.size(); ++i) {
        if (is_float(apply->operands[i].dtype())) raise(stakes[apply->operands[i].node()], rule_(part, i, own));
      }
    }
    return reduced;
  }

  const Dataflow& flow_;
  Rule rule_;
  TermRule term_rule_;
  std::vector<Stake> stakes_;
  std::vector<Stake> inner_;
};

const Expr& other_than(const Apply& apply, size_t operand) {
  return apply.operands[apply.operands.size() - 1 - operand];
}

bool is_nan_test(const Apply& apply) {
  return apply.op == Op::Equal && apply.operands[0].node() == apply.operands[1].node();
}

bool has_step(const Expr& result) {
  const Apply& apply = *result.as<Apply>();
  if (!is_float(result.dtype())) return !is_nan_test(apply);
  return apply.op == Op::Floor || apply.op == Op::Ceil || apply.op == Op::Round || apply.op == Op::Rem;
}

bool has_edge(const Apply& apply, size_t operand, const ValueFacts& facts) {
  const bool may_cross_zero = !facts[apply.operands[operand]].non_negative;
  switch (apply.op) {
    case Op::Asin:
    case Op::Acos:
    case Op::Acosh:
    case Op::Atanh: return true;
    case Op::Sqrt:
    case Op::Log:
    case Op::Log1p: return may_cross_zero;
    case Op::Pow: return !facts[apply.operands[0]].non_negative;  // a negative base needs a whole exponent
    case Op::Div: return operand == 1 && may_cross_zero;
    default: return false;
  }
}

// It would be a constant if the sizes were fixed.
bool is_known(const Dataflow& flow, TensorId id) { return is_fixed(flow, id) || (id.valid() && flow[id].is_of_sizes); }

// Whether a round operand gives a round result, as in x / max(x) * 255.
bool is_transparent(const Dataflow& flow, const Apply& apply, size_t operand) {
  const auto* load = other_than(apply, operand).as<Load>();
  const bool with_number =
      other_than(apply, operand).as<Literal>() != nullptr || as_varying_size(other_than(apply, operand)) ||
      (load != nullptr && is_known(flow, load->access.tensor) && flow[load->access.tensor].size() == 1);
  switch (apply.op) {
    case Op::Cast:
    case Op::Neg:
    case Op::Abs:
    case Op::Sqrt:
    case Op::Log:
    case Op::Min:
    case Op::Max:
    case Op::Select: return true;
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div: return with_number;
    default: return false;
  }
}

// Whether an operation can make a large difference of that between zero and a subnormal operand.
bool magnifies_tiny(const Dataflow& flow, const Expr& result, size_t operand, const ValueFacts& facts) {
  const Apply& apply = *result.as<Apply>();
  const Expr& other = other_than(apply, operand);
  if (is_comparison(apply.op)) return !is_nan_test(apply) && !facts[other].never_tiny;
  const auto* load = other.as<Load>();
  switch (apply.op) {
    case Op::Cast: return result.dtype() == DType::Bool;
    case Op::Mul: {
      const std::optional<Magnitudes> factor =
          load != nullptr && is_fixed(flow, load->access.tensor) && !facts[other].moderate
              ? magnitudes_of(flow, load->access.tensor)
              : std::nullopt;
      return factor && factor->most > 0x1p60;
    }
    case Op::Div: return !facts[apply.operands[1]].never_tiny;
    case Op::BitCast:
    case Op::Floor:
    case Op::Ceil:
    case Op::Rem:
    case Op::Sqrt:
    case Op::Log:
    case Op::Pow: return true;
    default: return false;
  }
}

}  // namespace

bool must_stay_exact(const Dataflow& flow, const FlowTensor& product, Stake stake) {
  if (stake == Stake::None || (stake == Stake::Output && !weights_of(flow, product).valid())) return false;
  return !has_trained_weights(flow, product);
}

std::vector<Stake> last_bit_stakes(const Dataflow& flow, const ValueFacts& facts) {
  const Rule rule = [&](const Expr& result, size_t operand, Stake stake) {
    const Apply& apply = *result.as<Apply>();
    if (stake == Stake::Jump || has_step(result) || has_edge(apply, operand, facts)) return Stake::Jump;
    return is_transparent(flow, apply, operand) ? stake : Stake::None;
  };
  const TermRule term_rule = [&](const FlowTensor& tensor, const Stage& stage, Stake stake) {
    if (is_real_product(stage)) return must_stay_exact(flow, tensor, stake) ? stake : Stake::None;
    return stake == Stake::Jump || stage.reducer == Op::Min || stage.reducer == Op::Max ? stake : Stake::None;
  };
  return BackwardWalk(flow, rule, term_rule).stakes();
}

std::vector<bool> needing_subnormals(const Dataflow& flow, const ValueFacts& facts) {
  const Rule rule = [&](const Expr& result, size_t operand, Stake stake) {
    const Apply& apply = *result.as<Apply>();
    if (facts[apply.operands[operand]].never_tiny) return Stake::None;
    if (magnifies_tiny(flow, result, operand, facts)) return Stake::Jump;
    const bool is_sum = apply.op == Op::Add || apply.op == Op::Sub;
    const bool lost =
        apply.op == Op::Exp || facts[result].never_tiny || (is_sum && facts[other_than(apply, operand)].never_tiny);
    return lost ? Stake::None : stake;
  };
  // A layer's own sums may be tiny. What trained weights mix, such as all the layers before, is not.
  const TermRule term_rule = [&](const FlowTensor& tensor, const Stage& stage, Stake stake) {
    const bool mixes = stake != Stake::Jump || (is_real_product(stage) && has_trained_weights(flow, tensor));
    return mixes ? Stake::None : stake;
  };
  const BackwardWalk walk(flow, rule, term_rule);
  std::vector<bool> needs;
  for (size_t t = 0; t < flow.tensors.size(); ++t) {
    needs.push_back(std::max(walk.stakes()[t], walk.inner()[t]) == Stake::Jump);
  }
  return needs;
}

bool gains_by_flushing(const FlowTensor& tensor, const ValueFacts& facts) {
  const auto* computed = tensor.as<flow::Computed>();
  const auto sums_powers = [&](const Stage& stage) {
    return stage.reducer == Op::Add && facts[stage.body].part == SoftmaxPart::Power;
  };
  return is_contraction(tensor) || (computed != nullptr && std::ranges::any_of(computed->stages, sums_powers));
}

}  // namespace tilesmith
