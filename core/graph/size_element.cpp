#include "graph/size_element.h"

#include <algorithm>
#include <cmath>

namespace tilesmith {
namespace {

constexpr int64_t kMostTriedValues = 1 << 20;
constexpr int64_t kLargestDenominator = 4096;
constexpr int64_t kLargestFactor = int64_t{1} << 24;

// The whole numbers that a type holds without a gap, and that formulas are safe with.
Interval exact_range(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  const TypeTraits& traits = traits_of(dtype);
  if (is_storage(dtype)) throw NoFormula{};
  const int bits = is_float(dtype) ? traits.fraction_bits + 1 : std::min(traits.bits - is_signed_integer(dtype), 61);
  const int64_t most = (int64_t{1} << bits) - 1;
  return {is_unsigned_integer(dtype) ? 0 : -most, most};
}

Size settled(const FlowBuilder& builder, const Size& condition) {
  return builder.holds(condition) ? 1 : builder.holds(1 - condition) ? 0 : condition;
}

// Rounded towards zero.
Size truncated_quotient(const FlowBuilder& builder, const Size& a, const Size& b) {
  if (b.high() < 0) return -truncated_quotient(builder, a, -b);
  if (!builder.holds(less(0, b))) throw NoFormula{};
  return floor_div(builder.greatest(a, 0), b) - floor_div(builder.greatest(-a, 0), b);
}

Size logical(Op op, const Dims& x) {
  if (op == Op::Not) return 1 - x[0];
  if (op == Op::And) return min(x[0], x[1]);
  if (op == Op::Or) return max(x[0], x[1]);
  return max(x[0], x[1]) - min(x[0], x[1]);
}

// `from` is the type of the last operand.
Size of_whole_numbers(const FlowBuilder& builder, Op op, DType from, DType to, const Dims& x) {
  switch (op) {
    case Op::Cast: return to == DType::Bool ? settled(builder, 1 - equal(x[0], 0)) : x[0];
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return x[0];
    case Op::Neg: return -x[0];
    case Op::Abs: return builder.greatest(x[0], -x[0]);
    case Op::Add: return x[0] + x[1];
    case Op::Sub: return x[0] - x[1];
    case Op::Mul: return x[0] * x[1];
    case Op::Min: return builder.least(x[0], x[1]);
    case Op::Max: return builder.greatest(x[0], x[1]);
    case Op::Equal: return settled(builder, equal(x[0], x[1]));
    case Op::Less: return settled(builder, less(x[0], x[1]));
    case Op::LessEqual: return settled(builder, at_most(x[0], x[1]));
    case Op::Select: return select(x[0], x[1], x[2]);
    case Op::Div:
    case Op::Rem: {
      const Size quotient = truncated_quotient(builder, x[0], x[1]);
      if (op == Op::Rem) return x[0] - quotient * x[1];
      if (!is_float(from) || quotient * x[1] == x[0]) return quotient;
      break;
    }
    case Op::Not:
    case Op::And:
    case Op::Or:
    case Op::Xor:
      if (from == DType::Bool) return settled(builder, logical(op, x));
      break;
    default: break;
  }
  throw NoFormula{};
}

}  // namespace

SizeElement::SizeElement(DType dtype, const Size& whole) : dtype_(dtype), size_(whole) {
  const Interval exact = exact_range(dtype);
  if (dtype != DType::Bool && (whole.low() < exact.low || whole.high() > exact.high)) throw NoFormula{};
  if (!whole.is_fixed()) return;
  constant_ =
      is_float(dtype) ? make_scalar(dtype, static_cast<double>(whole.fixed())) : Scalar{.integer = whole.fixed()};
}

Size SizeElement::whole() const {
  if (!steps_.empty()) throw NoFormula{};
  if (!constant_) return size_;
  if (dtype_ == DType::UInt64 && constant_->integer < 0) throw NoFormula{};
  if (!is_float(dtype_)) return constant_->integer;
  const double value = to_double(dtype_, *constant_);
  if (!(std::abs(value) < 0x1p53) || value != std::floor(value) || (value == 0 && std::signbit(value))) {
    throw NoFormula{};
  }
  return static_cast<int64_t>(value);
}

SizeElement SizeElement::then(const Step& step) const {
  SizeElement result = *this;
  result.dtype_ = step.to;
  result.steps_.push_back(step);
  const double other = to_double(step.from, step.other);
  const double factor = step.op == Op::Mul                          ? other
                        : step.op == Op::Div                        ? 1 / other
                        : step.op == Op::Sub && step.other_is_first ? -1
                                                                    : 1;
  result.slope_ *= factor;
  result.offset_ *= factor;
  if (step.op == Op::Add || step.op == Op::Sub) result.offset_ += step.op == Op::Add ? other : -factor * other;
  return result;
}

// Floats round at each step, so (p * size + r) / q is only a guess until it is compared with them at every size.
SizeElement SizeElement::rounded(const Step& last) const {
  const int64_t low = size_.low();
  if (size_.high() - low >= kMostTriedValues || std::max(-low, size_.high()) > kLargestFactor ||
      !(std::abs(slope_) + std::abs(offset_) < kLargestFactor)) {
    throw NoFormula{};
  }
  std::vector<Scalar> values;
  for (int64_t n = low; n <= size_.high(); ++n) values.push_back(make_scalar(steps_[0].from, static_cast<double>(n)));
  for (const Step& step : then(last).steps_) {
    const std::vector<Scalar> others(values.size(), step.other);
    std::vector<const Scalar*> rows = {values.data()};
    if (operand_count(step.op) == 2) rows.insert(step.other_is_first ? rows.begin() : rows.end(), others.data());
    apply_op(step.op, step.from, step.to, rows, values);
  }
  for (int64_t q = 1; q <= kLargestDenominator; ++q) {
    const double scaled = slope_ * static_cast<double>(q);
    const int64_t p = std::llround(scaled);
    if (std::abs(scaled - static_cast<double>(p)) > 1e-6 * std::abs(scaled)) continue;
    Interval r = {INT64_MIN, INT64_MAX};
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const double value = to_double(last.to, values[i]);
      if (!(std::abs(value) < 0x1p48)) throw NoFormula{};
      const int64_t least = q * static_cast<int64_t>(value) - p * (low + i);
      r = {std::max(r.low, least), std::min(r.high, least + q - 1)};
    }
    if (r.low > r.high) break;
    const int64_t expected = std::llround(offset_ * static_cast<double>(q)) + (last.op == Op::Ceil ? q - 1 : 0);
    return {last.to, floor_div(size_ * p + std::clamp(expected, r.low, r.high), q)};
  }
  throw NoFormula{};
}

// The result of an operation that makes a fraction of a size, or that takes one.
std::optional<SizeElement> SizeElement::as_fraction(Op op, DType dtype, std::span<const SizeElement> operands) {
  const bool other_is_first = operands[0].constant_.has_value();
  const SizeElement& x = other_is_first ? operands.back() : operands.front();
  const SizeElement& other = other_is_first ? operands.front() : operands.back();
  if (!is_float(x.dtype_) || is_storage(dtype)) return std::nullopt;
  if (operands.size() == 1 && !x.steps_.empty()) {
    if (op == Op::Cast && is_float(dtype)) return x.then({op, x.dtype_, dtype});
    if (op == Op::Neg) return x.then({Op::Mul, dtype, dtype, make_scalar(dtype, -1)});
    if (op == Op::Cast || op == Op::Floor || op == Op::Ceil || op == Op::Round) return x.rounded({op, x.dtype_, dtype});
  }
  const bool is_linear = op == Op::Add || op == Op::Sub || op == Op::Mul || (op == Op::Div && !other_is_first);
  if (!is_linear || !other.constant_) return std::nullopt;
  const double value = to_double(dtype, *other.constant_);
  if (x.steps_.empty() && op != Op::Div && value == std::floor(value)) return std::nullopt;
  return x.then({op, dtype, dtype, *other.constant_, other_is_first});
}

SizeElement SizeElement::apply(const FlowBuilder& builder, Op op, DType dtype, std::span<const SizeElement> operands) {
  const DType from = operands.back().dtype_;
  if (std::ranges::all_of(operands, [](const SizeElement& operand) { return operand.constant_.has_value(); })) {
    std::vector<const Scalar*> rows;
    for (const SizeElement& operand : operands) rows.push_back(&*operand.constant_);
    Scalar result;
    apply_op(op, from, dtype, rows, {&result, 1});
    return {dtype, result};
  }
  if (op == Op::Select && operands[0].constant_) return operands[operands[0].constant_->integer != 0 ? 1 : 2];
  if (std::optional<SizeElement> fraction = as_fraction(op, dtype, operands)) return *std::move(fraction);
  Dims wholes;
  for (const SizeElement& operand : operands) wholes.push_back(operand.whole());
  return {dtype, of_whole_numbers(builder, op, from, dtype, wholes)};
}

}  // namespace tilesmith
