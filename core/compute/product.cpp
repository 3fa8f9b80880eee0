#include "compute/product.h"

#include <algorithm>
#include <set>

namespace tilesmith {
namespace {

std::set<int> axes_moving(const Expr& expr, const Dag* dag) {
  std::set<int> axes;
  const auto add = [&](const Affine& value) {
    for (const Affine::Term& term : value.terms()) axes.insert(term.variable);
  };
  visit(expr, [&](const Expr& part) {
    if (const auto* position = part.as<AxisValue>()) add(position->value);
    const auto* load = part.as<Load>();
    if (load == nullptr) return;
    if (dag != nullptr) add(flat_offset(dag->tensor(load->access.tensor), load->access));
    for (const Index& index : load->access.indices) {
      if (dag == nullptr || index.loaded) add(index.affine);
    }
  });
  return axes;
}

// Whether `parameter` can be a scale or a zero point of `read`.
bool is_parameter_of(const Expr& read, const Expr& parameter) {
  if (const auto* apply = parameter.as<Apply>())
    return apply->op == Op::Cast && is_parameter_of(read, apply->operands[0]);
  if (parameter.as<Literal>() != nullptr) return true;
  return parameter.as<Load>() != nullptr &&
         std::ranges::includes(axes_moving(read, nullptr), axes_moving(parameter, nullptr));
}

// The load of a byte, if `expr` only shifts and masks it by amounts that are not loaded.
Expr bit_field_source(const Expr& expr) {
  const auto* apply = expr.as<Apply>();
  if (apply == nullptr) return expr.as<Load>() != nullptr && byte_size(expr.dtype()) == 1 ? expr : Expr();
  if (apply->op != Op::Cast && apply->op != Op::And && apply->op != Op::ShiftLeft && apply->op != Op::ShiftRight) {
    return {};
  }
  bool is_loaded = false;
  visit(apply->op == Op::Cast ? Expr() : apply->operands[1],
        [&](const Expr& part) { is_loaded |= part.as<Load>() != nullptr; });
  return is_loaded ? Expr() : bit_field_source(apply->operands[0]);
}

// `under_cast` says that a cast has been passed on the way down to `expr`.
std::optional<Factor> converted_load(const Expr& expr, bool under_cast, bool is_real) {
  if (expr.as<Load>() != nullptr) return under_cast ? std::optional(Factor{.read = expr}) : std::nullopt;
  const auto* apply = expr.as<Apply>();
  if (apply == nullptr) return std::nullopt;
  if (apply->op == Op::Cast) return converted_load(apply->operands[0], true, is_real);
  if (const Expr byte = is_real && under_cast ? bit_field_source(expr) : Expr()) return Factor{.read = byte};
  if (apply->op != Op::Mul && apply->op != Op::Sub) return std::nullopt;
  const bool scales = apply->op == Op::Mul;
  for (size_t side = 0; side < (scales ? 2 : 1); ++side) {
    const Expr& parameter = apply->operands[1 - side];
    const auto* inner = parameter.as<Apply>();
    if (inner != nullptr && inner->op != Op::Cast) continue;
    std::optional<Factor> factor = converted_load(apply->operands[side], under_cast, is_real);
    if (!factor || !is_parameter_of(factor->read, parameter)) continue;
    (scales ? factor->scales : factor->zero_points).push_back(parameter);
    return factor;
  }
  return std::nullopt;
}

Factor factor_of(const Expr& value) {
  if (value.as<Load>() != nullptr) return {value, value};
  Factor factor = converted_load(value, false, is_float(value.dtype())).value_or(Factor{});
  factor.value = value;
  return factor;
}

}  // namespace

std::optional<Product> match_product(std::optional<Op> reducer, const Expr& body) {
  const auto* top = body.as<Apply>();
  if (reducer != Op::Add || top == nullptr || top->op != Op::Mul) return std::nullopt;
  return Product{{factor_of(top->operands[0]), factor_of(top->operands[1])}, body.dtype()};
}

std::vector<AxisRole> Product::roles(const Stage& stage, const Dag* dag) const {
  return axis_roles(stage, factors[0].value, factors[1].value, dag);
}

std::vector<AxisRole> axis_roles(const Stage& stage, const Expr& first, const Expr& second, const Dag* dag) {
  const std::set<int> in_first = axes_moving(first, dag);
  const std::set<int> in_second = axes_moving(second, dag);
  std::vector<AxisRole> roles;
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    if (stage.axes[axis].reduction) {
      roles.push_back(AxisRole::Summed);
    } else if (in_first.contains(axis)) {
      roles.push_back(in_second.contains(axis) ? AxisRole::Batch : AxisRole::Row);
    } else {
      roles.push_back(in_second.contains(axis) ? AxisRole::Column : AxisRole::Repeat);
    }
  }
  return roles;
}

}  // namespace tilesmith
