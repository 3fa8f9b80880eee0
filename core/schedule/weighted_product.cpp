#include "schedule/weighted_product.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compute/product.h"
#include "schedule/apply.h"

namespace tilesmith {
namespace {

constexpr int32_t kExponentBits = 0x7f800000;
constexpr int32_t kTwiceTheBias = 0x7f000000;

Expr int32(int32_t value) { return literal(DType::Int32, Scalar{.integer = value}); }

void sort_by_step(AxisList& axes, const Dag& dag, const Access& access) {
  const Affine offset = flat_offset(dag.tensor(access.tensor), access);
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return std::abs(offset.coefficient(axis)); });
}

}  // namespace

std::optional<WeightedProduct> weighted_product(const State& state, StageId id) {
  const Stage& stage = state.stage(id);
  const std::optional<Product> match = match_product(stage);
  if (!match || match->dtype != DType::Float32 || !match->has_plain_operands()) return std::nullopt;
  WeightedProduct product{match->factors[0].read, match->factors[1].read};
  const auto is_constant = [&](const Expr& load) { return state.is_constant(load.as<Load>()->access.tensor); };
  if (is_constant(product.input)) std::swap(product.input, product.weights);
  const Load& input = *product.input.as<Load>();
  const Load& weights = *product.weights.as<Load>();
  if (is_constant(product.input) || !is_constant(product.weights) || !input.access.is_affine() ||
      !weights.access.is_affine() || follows_sizes(stage, weights.access) || weights.fill != Scalar{} ||
      state.dag.tensor(weights.access.tensor).role == Role::Table) {
    return std::nullopt;
  }
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    if (stage.axes[axis].size() == 1) continue;
    const bool in_input = depends_on(input.access, axis), in_weights = depends_on(weights.access, axis);
    if (stage.axes[axis].reduction) {
      if (!in_input || !in_weights) return std::nullopt;
      product.sums.push_back(axis);
    } else {
      (!in_weights ? product.rows : in_input ? product.batch : product.columns).push_back(axis);
    }
  }
  if (product.rows.empty() || product.columns.empty() || product.sums.empty()) return std::nullopt;
  for (AxisList* axes : {&product.batch, &product.rows, &product.columns}) sort_by_step(*axes, state.dag, stage.store);
  sort_by_step(product.sums, state.dag, input.access);
  return product;
}

AxisList joined(std::initializer_list<AxisList> lists) {
  AxisList all;
  for (const AxisList& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

double count_of(const Stage& stage, const AxisList& axes) {
  double all = 1;
  for (const int axis : axes) all *= static_cast<double>(stage.axes[axis].extent);
  return all;
}

std::vector<Affine> own_axes(const Stage& stage) {
  std::vector<Affine> values;
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) values.push_back(Affine::variable(axis));
  return values;
}

Stage StageAdder::over(const std::string& suffix, const AxisList& spatial, const AxisList& summed) const {
  Stage stage{.name = old_.name + suffix};
  for (const Axis& axis : old_.axes) stage.axes.push_back({axis.name});
  for (const int axis : joined({spatial, summed})) stage.axes[axis].resize(old_.axes[axis].size());
  for (const int axis : summed) stage.axes[axis].reduction = true;
  if (!summed.empty()) stage.reducer = Op::Add;
  return stage;
}

Expr StageAdder::add(Stage stage, const AxisList& stored) {
  const DType dtype = (stage.epilogue ? stage.epilogue : stage.body).dtype();
  Dims shape;
  for (const int axis : stored) {
    shape.push_back(stage.axes[axis].size());
    stage.store.indices.emplace_back(Affine::variable(axis));
  }
  Dims room = shape;
  // A row of an operand is read beside its neighbours. One value for each row of the product is not such a row.
  const bool is_row = !stage.reducer || stage.axes.size() > old_.axes.size();
  if (is_row && room.back().is_fixed() && room.back().fixed() * byte_size(dtype) > kLineBytes) {
    room.back() = staggered(room.back(), dtype);
  }
  stage.store.tensor = add_temporary(state_, stage.name, dtype, shape, row_major_steps(room));
  Expr element = state_.dag.load(stage.store.tensor, stage.store.indices);
  state_.insert_stage(std::move(stage), id_);
  return element;
}

TensorId StageAdder::add_table(const std::string& suffix, const Shape& shape, std::span<const float> entries) {
  return state_.dag.add_tensor({.name = old_.name + suffix,
                                .role = Role::Table,
                                .shape = shape,
                                .table = {DType::Float32, shape, to_bytes(std::as_bytes(entries))}});
}

void StageAdder::replace_old(Stage stage) {
  state_.dag.stages[id_.index()] = std::move(stage);
  state_.reset_loops(id_);
}

void find_power(Stage& stage, const Expr& value, float most) {
  stage.reducer = Op::Max;
  stage.body = compute(Op::And, {bit_cast(DType::Int32, value), int32(kExponentBits)});
  stage.epilogue =
      bit_cast(DType::Float32, compute(Op::Min, {reduced(DType::Int32), int32(std::bit_cast<int32_t>(most))}));
}

Expr inverse_power(const Expr& power) {
  return bit_cast(DType::Float32, int32(kTwiceTheBias) - bit_cast(DType::Int32, power));
}

Balanced balanced(StageAdder& adder, const WeightedProduct& product, const Expr& sign) {
  const AxisList columns = joined({product.batch, product.columns}), terms = joined({product.batch, product.sums});
  Stage by_column = adder.over("_column_scale", columns, product.sums);
  find_power(by_column, product.weights);
  const Expr column_scale = adder.add(std::move(by_column), columns);
  const Expr weights = product.weights * inverse_power(column_scale);

  // The limit keeps a weight that is not finite from drowning the other columns.
  Stage by_term = adder.over("_term_scale", terms, product.columns);
  find_power(by_term, weights, 1);
  if (sign) by_term.epilogue = by_term.epilogue * sign;
  const Expr term_scale = adder.add(std::move(by_term), terms);
  return {product.input * term_scale, weights * inverse_power(term_scale), column_scale};
}

}  // namespace tilesmith
