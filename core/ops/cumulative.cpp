// Operators that give a result for each prefix along an axis. Each is one ordered stage.
#include <numbers>

#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"

namespace tilesmith {
namespace {

using namespace formula;

struct Accumulation {
  std::string name;
  double empty;  // the result for no elements
  Expr (*combine)(const Expr& so_far, const Expr& next);
};

Array accumulated(OpContext& op, const Array& x, int axis, const Accumulation& how, bool reverse) {
  if (x.size() == 0) return x;
  const Size& length = x.shape[axis];
  // No affine index counts back from a length that varies.
  if (reverse && !length.is_fixed()) {
    const auto flipped = [&](const Array& y) { return op.slice(y, axis, length - 1, length, -1); };
    return flipped(accumulated(op, flipped(x), axis, how, false));
  }
  Stage stage{.name = how.name, .ordered = true};
  Indices here = cover(stage, x.shape);
  if (reverse) here[axis] = Affine(length.fixed() - 1) - here[axis];
  Indices before = here;
  before[axis] += reverse ? 1 : -1;
  const Array results{{}, x.dtype, x.shape};
  stage.store.indices.assign(here.begin(), here.end());
  stage.body = how.combine(results.padded(stage, before, how.empty),
                           x.padded(stage, op.flag("exclusive") ? before : here, how.empty));
  return op.titled(op.define(how.name, x.dtype, x.shape, {stage}), {how.name, dims_text(x.shape)});
}

void accumulate(OpContext& op, const Accumulation& how) {
  const Array& x = number_input(op, 0);
  op.set_output(accumulated(op, x, resolve_axis(known_integer(op, 1), x.rank()), how, op.flag("reverse")));
}

void cumulative_sum(OpContext& op) {
  accumulate(op, {"cumsum", 0, [](const Expr& a, const Expr& b) { return a + b; }});
}

void cumulative_product(OpContext& op) {
  accumulate(op, {"cumprod", 1, [](const Expr& a, const Expr& b) { return a * b; }});
}

// log(exp(a) + exp(b)). Equal operands are apart, since two infinities have no difference.
Expr add_logarithms(const Expr& a, const Expr& b) {
  const Expr rest = compute(Op::Log1p, {exponential(-magnitude(a - b))});
  return select(equal(a, b), a + std::numbers::ln2, maximum(a, b) + rest);
}

// In doubles, because each step adds less than the one before, and float32 would soon round that away.
void log_cumulative_sum_exp(OpContext& op) {
  const Array& x = op.float_input(0);
  const Array y = accumulated(op, cast_array(op, x, DType::Float64), resolve_axis(op.integer("axis", 0), x.rank()),
                              {"logcumsumexp", -kInfinity, add_logarithms}, false);
  op.set_output(cast_array(op, y, x.dtype));
}

constexpr std::string_view kLimits = "`axis` is constant; runs on one thread";

constexpr Operator kOperators[] = {
    {"CumSum", 11, cumulative_sum, "exclusive reverse", kLimits},
    {"CumProd", 26, cumulative_product, "exclusive reverse", kLimits},
    {"LogCumSumExp", 29, log_cumulative_sum_exp, "axis", "runs on one thread"},
};

}  // namespace

std::span<const Operator> cumulative_operators() { return kOperators; }

}  // namespace tilesmith
