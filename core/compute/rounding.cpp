#include "compute/rounding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <unordered_map>

namespace tilesmith {
namespace {

constexpr double kNotWhole = std::numeric_limits<double>::infinity();
constexpr double kLargestExactSum = 0x1p24;
constexpr float kQuantizedStep = 1.0F / 128;  // of the largest value

struct Exactness {
  bool is_repeatable = true;  // every schedule and the evaluator give the same bits
  double bound = kNotWhole;   // of its magnitude, if it is a whole number

  void include(const Exactness& other) {
    is_repeatable = is_repeatable && other.is_repeatable;
    bound = std::max(bound, other.bound);
  }
};

bool is_approximated(Op op) {
  return (op >= Op::Exp && op <= Op::Erf) || (op >= Op::Sin && op <= Op::Atanh) || op == Op::Pow || op == Op::Log1p ||
         op == Op::Expm1;
}

class RoundingSurvey {
 public:
  explicit RoundingSurvey(const Dag& dag) {
    for (const Stage& stage : dag.stages) {
      Exactness result = of(stage.body, {});
      if (stage.reducer == Op::Add || stage.reducer == Op::Mul) {
        result.bound =
            stage.reducer == Op::Add ? result.bound * static_cast<double>(stage.reduction_size()) : kNotWhole;
        if (is_float(stage.body.dtype()) && result.bound > kLargestExactSum) result.is_repeatable = false;
      }
      if (stage.epilogue) result = of(stage.epilogue, result);
      tensors_.try_emplace(stage.store.tensor, result).first->second.include(result);
    }
  }

  float storage_step = 0;      // relative, of the coarsest float that a stage casts to
  int unsure_quantizings = 0;  // of values that are not repeatable

 private:
  Exactness of(const Expr& expr, const Exactness& total) {
    std::unordered_map<const ExprNode*, Exactness> parts;
    visit(expr, [&](const Expr& part) {
      Exactness own = part.as<Reduced>() != nullptr ? total : Exactness();
      if (const auto* load = part.as<Load>(); load != nullptr && tensors_.contains(load->access.tensor)) {
        own = tensors_.at(load->access.tensor);
        if (load->fill != Scalar{}) own.bound = kNotWhole;
      }
      if (const auto* apply = part.as<Apply>()) own = of(*apply, part.dtype(), parts);
      if (is_integer(part.dtype())) own.bound = std::exp2(traits_of(part.dtype()).bits);
      parts[part.node()] = own;
    });
    return parts.at(expr.node());
  }

  Exactness of(const Apply& apply, DType dtype, const std::unordered_map<const ExprNode*, Exactness>& parts) {
    Exactness own{.is_repeatable = !is_approximated(apply.op)};
    for (const Expr& operand : apply.operands) own.include(parts.at(operand.node()));
    const double first = parts.at(apply.operands.front().node()).bound;
    const double last = parts.at(apply.operands.back().node()).bound;
    if (apply.op == Op::Cast && dtype == DType::Float32) own.bound = first;
    if (apply.op == Op::Add || apply.op == Op::Sub) own.bound = first + last;
    if (apply.op == Op::Mul) own.bound = first * last;
    if (apply.op == Op::Quantize && !own.is_repeatable) ++unsure_quantizings;
    if (apply.op == Op::Cast && is_storage_float(dtype)) {
      storage_step = std::max(storage_step, std::ldexp(1.0F, -traits_of(dtype).fraction_bits));
    }
    return own;
  }

  std::map<TensorId, Exactness> tensors_;  // that stages fill
};

}  // namespace

float allowed_rounding(const Dag& dag, DType output) {
  const RoundingSurvey survey(dag);
  const auto steps = static_cast<float>(survey.unsure_quantizings);
  if (is_float(output)) return survey.storage_step + steps * kQuantizedStep;
  return is_integer(output) && byte_size(output) <= 2 ? steps : 0;
}

}  // namespace tilesmith
