// One walk from the outputs back. It passes down the size that is wanted of each value, gives each float argument the
// first size that is asked of it, and passes up the mean and the spread that follow.
#include "measure/trial_sizes.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compute/narrow_product.h"

namespace tilesmith {
namespace {

constexpr double kSpreadOfLevels = 0.58;    // of random floats, as a share of their scale
constexpr double kScalarMantissa = 0.8125;  // so that a scale is no power of two
constexpr double kQuantizedShare = 0.15;    // of its type's range, for a value that is quantised
constexpr double kLimitFactor = 2;          // between a value and what it is clipped to
constexpr double kOffCentre = 3;            // of a zero point
constexpr double kMostExponent = 60;

struct Moments {
  double mean = 0;
  double spread = 1;

  double size() const { return std::max(std::hypot(mean, spread), std::exp2(-kMostExponent)); }
};

Moments product_of(const Moments& a, const Moments& b) {
  return {a.mean * b.mean, std::hypot(a.size() * b.spread, a.spread * b.mean)};
}

bool is_narrow_integer(DType dtype) { return is_integer(dtype) && byte_size(dtype) <= 2; }

bool converts_integers(const Dag& dag) {
  bool found = false;
  const auto note = [&](const Expr& part) {
    const auto* apply = part.as<Apply>();
    if (apply == nullptr) return;
    const bool widens = apply->op == Op::Cast && (part.dtype() == DType::Float32 || part.dtype() == DType::Int32);
    found |= apply->op == Op::Quantize || (widens && is_narrow_integer(apply->operands[0].dtype()));
  };
  for (const Stage& stage : dag.stages) {
    visit(stage.body, note);
    visit(stage.epilogue, note);
  }
  return found;
}

class SizePlanner {
 public:
  explicit SizePlanner(const Dag& dag) : dag_(dag) {
    for (const TensorId id : dag.arguments()) {
      if (dag.tensor(id).role == Role::Output) of_tensor(id, 1);
    }
  }

  std::map<TensorId, TrialSize> sizes;

 private:
  Moments of_argument(TensorId id, double wanted) {
    const Tensor& tensor = dag_.tensor(id);
    const bool is_scalar = element_count(tensor.shape) == 1;
    if (is_narrow_integer(tensor.dtype)) {
      const double range = std::exp2(traits_of(tensor.dtype).bits);
      const double middle = is_signed_integer(tensor.dtype) ? 0 : range / 2;
      sizes[id] = {static_cast<float>(range), is_scalar ? std::optional(middle + kOffCentre) : std::nullopt};
      return is_scalar ? Moments{middle + kOffCentre, 0} : Moments{middle, kSpreadOfLevels * range / 2};
    }
    if (tensor.dtype != DType::Float32 || tensor.table.size() > 0) return {0, kSpreadOfLevels};
    const double unit = is_scalar ? kScalarMantissa : kSpreadOfLevels;
    const double scale =
        std::exp2(std::clamp(std::round(std::log2(std::abs(wanted) / unit)), -kMostExponent, kMostExponent));
    const double value = std::copysign(scale * unit, wanted);
    sizes[id] = {static_cast<float>(scale), is_scalar ? std::optional(value) : std::nullopt};
    return is_scalar ? Moments{value, 0} : Moments{0, scale * unit};
  }

  Moments of_stage(const Stage& stage, double wanted) {
    const auto terms = static_cast<double>(stage.reduction_size());
    const double of_total = stage.epilogue ? 1 : wanted;
    Moments total = of(stage.body, stage.reducer == Op::Add ? of_total / std::sqrt(terms) : of_total, {});
    if (stage.reducer == Op::Add) total = {total.mean * terms, total.spread * std::sqrt(terms)};
    if (stage.reducer == Op::Max) total.mean += total.spread;
    if (stage.reducer == Op::Min) total.mean -= total.spread;
    if (!stage.epilogue) return total;
    const Moments result = of(stage.epilogue, wanted, total);
    const std::optional<NarrowOperands> operands = narrow_operands(stage);
    if (!operands || stage.epilogue.dtype() != DType::Int32) return result;
    // The epilogue takes off what the zero points add, so its terms are not independent of the sum.
    return {result.mean, std::sqrt(2 * terms) * of((*operands)[0], 1, {}).spread * of((*operands)[1], 1, {}).spread};
  }

  Moments of_tensor(TensorId id, double wanted) {
    // The first entry stands for a tensor that an ordered stage reads while it fills it.
    if (!id.valid() || !tensors_.try_emplace(id).second) return id.valid() ? tensors_.at(id) : Moments();
    std::optional<Moments> largest;
    for (const Stage& stage : dag_.stages) {
      if (stage.store.tensor != id) continue;
      const Moments own = of_stage(stage, wanted);
      if (!largest || own.size() > largest->size()) largest = own;
    }
    return tensors_[id] = largest ? *largest : of_argument(id, wanted);
  }

  Moments of(const Expr& expr, double wanted, const Moments& total) {
    if (expr.as<Reduced>() != nullptr) return total;
    if (const auto* number = expr.as<Literal>()) {
      const double value = to_double(expr.dtype(), number->value);
      return {std::isfinite(value) ? value : 0, 0};
    }
    if (const auto* load = expr.as<Load>()) return of_tensor(load->access.tensor, wanted);
    if (expr.as<Apply>() == nullptr) return {};
    if (const auto found = parts_.find(expr.node()); found != parts_.end()) return found->second;
    const Moments result = of_operation(*expr.as<Apply>(), expr.dtype(), wanted, total);
    return parts_[expr.node()] = result;
  }

  // Of two factors, an argument is left for last, and then a constant, so that it can make up the difference.
  Moments of_product(const Expr& a, const Expr& b, double wanted, const Moments& total) {
    const auto freedom = [&](const Expr& factor) {
      if (!is_argument(factor) || factor.dtype() != DType::Float32) return 0;
      return dag_.tensor(factor.as<Load>()->access.tensor).role == Role::Constant ? 2 : 1;
    };
    const bool swapped = freedom(a) > freedom(b);
    const Moments first = of(swapped ? b : a, 1, total);
    return product_of(first, of(swapped ? a : b, wanted / first.size(), total));
  }

  Moments of_operation(const Apply& apply, DType dtype, double wanted, const Moments& total) {
    const std::vector<Expr>& operands = apply.operands;
    const auto plus = [&](const Moments& a, const Expr& b, double sign) {
      const Moments other = of(b, wanted, total);
      return Moments{a.mean + sign * other.mean, std::hypot(a.spread, other.spread)};
    };
    switch (apply.op) {
      case Op::Cast:
      case Op::Neg:
      case Op::Abs: return of(operands[0], wanted, total);
      case Op::Add: return plus(of(operands[0], wanted, total), operands[1], 1);
      case Op::Sub: return plus(of(operands[0], wanted, total), operands[1], -1);
      case Op::Mul: return of_product(operands[0], operands[1], wanted, total);
      case Op::MulAdd: return plus(of_product(operands[0], operands[1], wanted, total), operands[2], 1);
      case Op::Quantize:
        return plus(of(operands[0], kQuantizedShare * std::exp2(traits_of(dtype).bits), total), operands[1], 1);
      case Op::Div: {
        const Moments dividend = of(operands[0], 1, total);
        const double divisor = of(operands[1], dividend.size() / wanted, total).size();
        return {dividend.mean / divisor, dividend.spread / divisor};
      }
      case Op::Min:
      case Op::Max: {
        const Moments value = of(operands[0], wanted, total);
        const bool is_floor = apply.op == Op::Max && is_argument(operands[1]);
        of(operands[1], value.size() * (is_floor ? -kLimitFactor : kLimitFactor), total);
        return value;
      }
      case Op::Select: return std::max(of(operands[1], wanted, total), of(operands[2], wanted, total), is_smaller);
      case Op::Sqrt: return {std::sqrt(of(operands[0], 1, total).size()), 0};
      default: break;
    }
    for (const Expr& operand : operands) of(operand, 1, total);
    return {apply.op == Op::Exp ? 1.0 : 0.0, kSpreadOfLevels};
  }

  bool is_argument(const Expr& expr) const {
    const auto* load = expr.as<Load>();
    return load != nullptr && load->access.tensor.valid() && dag_.tensor(load->access.tensor).is_argument();
  }

  static bool is_smaller(const Moments& a, const Moments& b) { return a.size() < b.size(); }

  const Dag& dag_;
  std::map<TensorId, Moments> tensors_;
  std::unordered_map<const ExprNode*, Moments> parts_;
};

}  // namespace

std::map<TensorId, TrialSize> trial_sizes(const Dag& dag) {
  return converts_integers(dag) ? SizePlanner(dag).sizes : std::map<TensorId, TrialSize>();
}

}  // namespace tilesmith
