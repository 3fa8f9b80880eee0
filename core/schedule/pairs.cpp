// Winograd's inner product of 1968 takes two terms with one multiplication:
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The sums of a0 a1 and of b0 b1 are made once for a row and once for a column. A core whose adders stand beside its
// multipliers keeps all of them busy if every third term is a plain one. So the sum's longest axis is cut in three.
#include <algorithm>
#include <cmath>

#include "compute/paired_product.h"
#include "schedule/algorithms.h"
#include "schedule/apply.h"

namespace tilesmith {
namespace {

constexpr int kTerms = PairedProduct::kTerms;

// After a Relu, every a0 a1 is positive, and their sum would dwarf the result. So every other a0 changes its sign.
Expr alternating_sign(int axis, int64_t third) {
  const Expr step = axis_value(Affine::variable(axis)), one = literal(DType::Int64, 1.0);
  const Expr is_odd = compute(Op::Equal, {compute(Op::And, {step, one}), one});
  const Expr flips = compute(Op::And, {is_odd, compute(Op::Less, {step, size_value(third)})});
  return select(flips, literal(DType::Float32, -1.0), literal(DType::Float32, 1.0));
}

}  // namespace

Fault apply_pairs(State& state, StageId id) {
  const std::optional<WeightedProduct> product = weighted_product(state, id);
  StageAdder adder(state, id);
  Stage stage = adder.old();
  const auto extent_of = [&](int axis) { return stage.axes[axis].extent; };
  const int axis = product ? std::ranges::max(product->sums, {}, extent_of) : -1;
  if (axis < 0 || extent_of(axis) < kTerms || !std::isfinite(product->input.as<Load>()->fill.real)) {
    return refuse("{} is not a float32 product with constant weights and at least {} terms", stage.name, kTerms);
  }
  const int64_t terms = extent_of(axis), third = ceil_div(terms, kTerms);
  const AxisList rows = joined({product->batch, product->rows}), columns = joined({product->batch, product->columns});
  const auto cut = [&](Stage one, int64_t extent) {
    one.axes[axis].extent = extent;
    return one;
  };
  const auto padded = [&](const Expr& value) {
    return terms % kTerms == 0 ? value : guard_loads(value, {{Affine::variable(axis), terms}});
  };
  const auto in_third = [&](const Expr& value, int number) {
    std::vector<Affine> values = own_axes(stage);
    values[axis] += number * third;
    return substitute(value, values);
  };

  const Balanced operands = balanced(adder, *product, alternating_sign(axis, third));
  std::array<Expr, kTerms> a, b;
  for (int number = 0; number < kTerms; ++number) {
    const AxisList stored = joined({product->batch, product->sums, product->columns});
    Stage weights = cut(adder.over(fmt::format("_weights{}", number), stored), third);
    weights.body = in_third(padded(operands.weights), number);
    b[number] = adder.add(std::move(weights), stored);
  }
  Stage column_pairs = cut(adder.over("_column_pairs", columns, product->sums), third);
  column_pairs.body = b[0] * b[1];
  const Expr column_excess = adder.add(std::move(column_pairs), columns);

  // The input is added to the weights, so each of its rows is brought to about 1 too, as it runs.
  Stage by_row = adder.over("_row_scale", rows, product->sums);
  find_power(by_row, operands.input);
  by_row.epilogue = inverse_power(by_row.epilogue);
  const Expr row_scale = adder.add(std::move(by_row), rows);
  Stage scaled = cut(adder.over("_scaled", joined({rows, product->sums})), kTerms * third);
  scaled.body = padded(operands.input) * row_scale;
  const Expr input = adder.add(std::move(scaled), joined({rows, product->sums}));
  for (int number = 0; number < kTerms; ++number) a[number] = in_third(input, number);
  Stage row_pairs = cut(adder.over("_row_pairs", rows, product->sums), third);
  row_pairs.body = a[0] * a[1];
  const Expr row_excess = adder.add(std::move(row_pairs), rows);

  stage.body = (a[0] + b[1]) * (a[1] + b[0]) + a[2] * b[2];
  const Expr total = reduced(DType::Float32) - row_excess - column_excess;
  stage.epilogue = with_total(stage.epilogue, total * operands.column_scale * inverse_power(row_scale));
  adder.replace_old(cut(std::move(stage), third));
  return std::nullopt;
}

}  // namespace tilesmith
