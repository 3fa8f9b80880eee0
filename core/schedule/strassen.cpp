// One level of Strassen's algorithm, in the shape of Winograd's: a table combines the quarters of the input, and ahead
// of time those of the weights, then comes one product with a batch of seven, and a table makes the result's quarters.
//
// The halves of the rows are the even and the odd ones, so that a row is only ever added to its neighbour.
#include <algorithm>
#include <cmath>

#include "schedule/algorithms.h"
#include "schedule/apply.h"

namespace tilesmith {
namespace {

constexpr int64_t kProducts = 7;

// For each product, what it takes of or gives to the quarters 11, 12, 21 and 22.
using Table = std::array<float, kProducts * 4>;
constexpr Table kOfInput{1, 0, 0, 1, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0, -1, 0, 1, 0, 0, 1, 0, -1};
constexpr Table kOfWeights{1, 0, 0, 1, 1, 0, 0, 0, 0, 1, 0, -1, -1, 0, 1, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 1, 1};
constexpr Table kOfResult{1, 0, 0, 1, 0, 0, 1, -1, 0, 1, 0, 1, 1, 0, 1, 0, -1, 1, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0};

class Rewriter {
 public:
  Rewriter(State& state, StageId id, WeightedProduct product, const Halves& halves)
      : state_(state), adder_(state, id), product_(std::move(product)), halves_(halves) {}

  void run() {
    const auto& [input, weights, batch, rows, columns, sums] = product_;
    const Balanced operands = balanced(adder_, product_);
    const Expr u =
        combined("_weights", operands.weights, joined({batch, sums, columns}), kOfWeights, halves_.sum, halves_.column);
    const Expr v = combined("_input", guard_loads(operands.input, beyond_last_row()), joined({batch, rows, sums}),
                            kOfInput, halves_.row, halves_.sum);
    const AxisList results = joined({batch, rows, columns});
    Stage products = start("_products", results, sums);
    products.body = v * u;
    const Expr m = adder_.add(std::move(products), joined({{which()}, results}));

    Stage last = start("", results);
    last.reducer = Op::Add;
    last.axes[which()].reduction = true;
    const Quarter quarter = add_quarter(last, kOfResult, "_result", halves_.row, halves_.column, false);
    last.body = quarter.coefficient * m;
    last.store = adder_.old().store;
    std::ranges::copy(beyond_last_row(), std::back_inserter(last.store.guards));
    last.store = substitute(last.store, quarter.values);
    const Expr epilogue = guard_loads(adder_.old().epilogue, beyond_last_row());
    last.epilogue = substitute(with_total(epilogue, reduced(DType::Float32) * operands.column_scale), quarter.values);
    adder_.replace_old(std::move(last));
  }

 private:
  struct Quarter {
    Expr coefficient;
    std::vector<Affine> values;  // of the old stage's axes
  };

  int which() const { return static_cast<int>(adder_.old().axes.size()); }  // the axis that counts the products

  std::vector<Guard> beyond_last_row() const {
    const Size rows = adder_.old().axes[halves_.row].size();
    if (ceil_div(rows, 2) * 2 == rows) return {};
    return {Guard::below(Affine::variable(halves_.row), rows)};
  }

  Stage start(const std::string& suffix, const AxisList& spatial, const AxisList& summed = {}) const {
    Stage stage = adder_.over(suffix, spatial, summed);
    for (const int axis : {halves_.row, halves_.sum, halves_.column}) {
      stage.axes[axis].resize(ceil_div(stage.axes[axis].size(), 2));
    }
    stage.add_axis("product", kProducts);
    return stage;
  }

  // Gives the stage an axis for the halves of each of two.
  Quarter add_quarter(Stage& stage, const Table& table, const std::string& suffix, int first, int second, bool summed) {
    std::vector<Affine> values = own_axes(adder_.old());
    std::vector<Index> entry{Affine::variable(which())};
    for (const int axis : {first, second}) {
      const Affine half = stage.add_axis(stage.axes[axis].name + "_half", 2);
      stage.axes.back().reduction = summed;
      values[axis] = axis == halves_.row ? values[axis] * 2 + half : values[axis] + half * stage.axes[axis].extent;
      entry.emplace_back(half);
    }
    return {state_.dag.load(adder_.add_table(suffix + "_matrix", {kProducts, 2, 2}, table), entry), values};
  }

  Expr combined(const std::string& suffix, const Expr& operand, const AxisList& axes, const Table& table, int first,
                int second) {
    Stage stage = start(suffix, axes);
    stage.reducer = Op::Add;
    const Quarter quarter = add_quarter(stage, table, suffix, first, second, true);
    stage.body = quarter.coefficient * substitute(operand, quarter.values);
    return adder_.add(std::move(stage), joined({{which()}, axes}));
  }

  State& state_;
  StageAdder adder_;
  WeightedProduct product_;
  Halves halves_;
};

}  // namespace

std::optional<Halves> strassen_halves(const Stage& stage, const WeightedProduct& product) {
  const auto longest_even = [&](const AxisList& axes) {
    const auto rank = [&](int axis) { return stage.axes[axis].extent % 2 == 0 ? stage.axes[axis].extent : 0; };
    const int best = std::ranges::max(axes, {}, rank);
    return rank(best) > 0 ? best : -1;
  };
  const int sum = longest_even(product.sums), column = longest_even(product.columns);
  if (sum < 0 || column < 0 || !std::isfinite(product.input.as<Load>()->fill.real)) return std::nullopt;
  // Further out lie other images of a batch, which must not meet.
  return Halves{product.rows.back(), sum, column};
}

Fault apply_strassen(State& state, StageId id) {
  std::optional<WeightedProduct> product = weighted_product(state, id);
  const std::optional<Halves> halves = product ? strassen_halves(state.stage(id), *product) : std::nullopt;
  if (!halves) {
    return refuse("{} is not a float32 product with constant weights, and even numbers of terms and columns",
                  state.stage(id).name);
  }
  Rewriter(state, id, *std::move(product), *halves).run();
  return std::nullopt;
}

}  // namespace tilesmith
