#include "passes/value_facts.h"

#include <algorithm>
#include <cmath>

#include "base/overloaded.h"
#include "passes/patterns.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

constexpr double kModerate = 0x1p60;

Facts of_constant(const Magnitudes& sizes) {
  return {.non_negative = !sizes.has_negative,
          .moderate = sizes.least_above_zero >= 1 / kModerate && sizes.most <= kModerate,
          .never_tiny = sizes.least >= 1 / kModerate};
}

Facts of_scalar(DType dtype, Scalar value) {
  Magnitudes sizes;
  sizes.add(to_double(dtype, value));
  return of_constant(sizes);
}

// Of a value that may be either.
Facts in_common(const Facts& a, const Facts& b) {
  return {a.non_negative && b.non_negative, a.moderate && b.moderate, a.never_tiny && b.never_tiny};
}

bool is_square(const Apply& product) {
  if (product.operands[0].node() == product.operands[1].node()) return true;
  const auto* a = product.operands[0].as<Load>();
  const auto* b = product.operands[1].as<Load>();
  return a != nullptr && b != nullptr && a->access.tensor == b->access.tensor && a->access.is_affine() &&
         std::ranges::equal(a->access.indices, b->access.indices, {}, &Index::affine, &Index::affine);
}

Facts as_part(Facts facts, SoftmaxPart part, TensorId peak) {
  facts.part = part;
  facts.peak = peak;
  return facts;
}

}  // namespace

void Magnitudes::add(double value) {
  const double size = std::isnan(value) ? std::numeric_limits<double>::infinity() : std::abs(value);
  least = std::min(least, size);
  if (size > 0) least_above_zero = std::min(least_above_zero, size);
  most = std::max(most, size);
  has_negative = has_negative || value < 0;
  int exponent = 0;
  powers_of_two = powers_of_two && std::frexp(size, &exponent) == 0.5;
}

std::optional<Magnitudes> magnitudes_of(const Dataflow& flow, TensorId id, int64_t largest) {
  const auto* fixed = flow[id].as<flow::Fixed>();
  if (fixed == nullptr || flow[id].size().high() > largest) return std::nullopt;
  const TensorData values = fixed->value();
  Magnitudes sizes;
  for (int64_t i = 0; i < values.size(); ++i) sizes.add(values.real_at(i));
  return sizes;
}

ValueFacts::ValueFacts(const Dataflow& flow) : flow_(flow) {
  for (size_t t = 0; t < flow.tensors.size(); ++t) tensors_.push_back(of_tensor(TensorId(t)));
}

Facts ValueFacts::of_tensor(TensorId id) {
  if (const std::optional<Magnitudes> sizes = magnitudes_of(flow_, id)) return of_constant(*sizes);
  std::optional<Facts> all;
  const auto include = [&](const Facts& some) { all = all ? in_common(*all, some) : some; };
  if (const auto* computed = flow_[id].as<flow::Computed>()) {
    for (const Stage& stage : computed->stages) include(of_stage(id, stage));
  } else {
    for (const TensorId source : flow_[id].operands()) include((*this)[source]);
  }
  return all.value_or(Facts());
}

Facts ValueFacts::of_stage(TensorId id, const Stage& stage) {
  for (const Index& index : stage.store.indices) {
    if (index.loaded) of_expression(index.loaded, {});
  }
  const Facts term = of_expression(stage.body, {});
  if (!stage.reducer) return term;
  Facts total =
      stage.reducer == Op::Mul ? Facts{term.non_negative} : Facts{term.non_negative, term.moderate, term.is_positive()};
  if (stage.reducer == Op::Max && stage.body.as<Load>() != nullptr) total = as_part(total, SoftmaxPart::Peak, id);
  if (stage.reducer == Op::Add && term.part == SoftmaxPart::Power && flow_[term.peak].shape == flow_[id].shape) {
    total = {true, true, true};
  }
  return stage.epilogue ? of_expression(stage.epilogue, total) : total;
}

Facts ValueFacts::of_expression(const Expr& expr, const Facts& reduced) {
  visit(expr, [&](const Expr& part) {
    if (const std::optional<Size> size = as_varying_size(part)) {
      parts_[part.node()] = {.non_negative = size->low() >= 0, .moderate = true, .never_tiny = size->low() > 0};
      return;
    }
    parts_[part.node()] = match(
        part.node()->content, [&](const Literal& constant) { return of_scalar(part.dtype(), constant.value); },
        [&](const AxisValue&) { return Facts(); }, [&](const Reduced&) { return reduced; },
        [&](const Load& load) { return of_load(load, part.dtype()); },
        [&](const Apply& apply) { return of_operation(apply); });
  });
  return (*this)[expr];
}

Facts ValueFacts::of_load(const Load& load, DType dtype) const {
  if (!load.access.tensor.valid()) return {};
  const Facts& stored = (*this)[load.access.tensor];
  return load.access.guards.empty() ? stored : in_common(stored, of_scalar(dtype, load.fill));
}

bool ValueFacts::subtracts_own_peak(const Apply& difference) const {
  const auto* element = difference.operands[0].as<Load>();
  const Facts& shift = (*this)[difference.operands[1]];
  return element != nullptr && element->access.tensor.valid() && shift.part == SoftmaxPart::Peak &&
         view_base(flow_, element->access.tensor) == view_base(flow_, flow_[shift.peak].operands().at(0));
}

Facts ValueFacts::of_operation(const Apply& apply) const {
  const Facts& a = (*this)[apply.operands.front()];
  const Facts& b = (*this)[apply.operands.back()];
  const Facts both = in_common(a, b);
  const bool has_positive = a.is_positive() || b.is_positive();
  const auto after = [&](SoftmaxPart before, SoftmaxPart part, const Facts& facts) {
    return a.part == before ? as_part(facts, part, a.peak) : facts;
  };
  switch (apply.op) {
    case Op::Cast: {
      const DType from = apply.operands[0].dtype();
      return is_float(from) ? both : Facts{.non_negative = !is_signed_integer(from), .moderate = true};
    }
    case Op::Abs: return {true, a.moderate, a.never_tiny};
    case Op::Sqrt: return {true, true, a.never_tiny};  // the root of 1e-45 is 3e-23
    case Op::Exp: return after(SoftmaxPart::Shifted, SoftmaxPart::Power, {true});
    case Op::Tanh:
    case Op::Erf:
    case Op::Log1p:
    case Op::Pow: return {a.non_negative};
    case Op::Add: return {both.non_negative, both.moderate, both.non_negative && has_positive};
    case Op::Sub:
      return subtracts_own_peak(apply) ? as_part({}, SoftmaxPart::Shifted, b.peak) : Facts{false, both.moderate};
    case Op::Mul: return {both.non_negative || is_square(apply), false, both.never_tiny};
    case Op::Div: return {both.non_negative, false, a.never_tiny && b.moderate};
    case Op::Min: return after(SoftmaxPart::Peak, SoftmaxPart::Peak, both);
    // max(a - b, 0) does not count as non-negative: a root of it magnifies an error in the difference all the same.
    case Op::Max:
      return after(SoftmaxPart::Peak, SoftmaxPart::Peak,
                   {both.non_negative || has_positive, both.moderate, both.never_tiny || has_positive});
    case Op::Select: return in_common((*this)[apply.operands[1]], b);
    default: return {};
  }
}

}  // namespace tilesmith
