#include "compute/expr.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"

namespace tilesmith {
namespace {

Expr folded(Op op, DType dtype, std::vector<Expr> operands) {
  if (!std::ranges::all_of(operands, [](const Expr& operand) { return operand.as<Literal>() != nullptr; })) {
    return Expr({dtype, Apply{op, std::move(operands)}});
  }
  std::vector<const Scalar*> values;
  for (const Expr& operand : operands) values.push_back(&operand.as<Literal>()->value);
  Scalar result;
  apply_op(op, operands.back().dtype(), dtype, values, {&result, 1});
  return literal(dtype, result);
}

// Calls `function` on each expression that `node` holds directly.
template <typename Node, typename Function>
void for_each_child(Node& node, Function function) {
  if (auto* apply = std::get_if<Apply>(&node.content)) {
    for (auto& operand : apply->operands) function(operand);
  } else if (auto* load = std::get_if<Load>(&node.content)) {
    for (auto& index : load->access.indices) {
      if (index.loaded) function(index.loaded);
    }
  }
}

void substitute_affine_parts(Access& access, std::span<const Affine> values) {
  for (Index& index : access.indices) index.affine = index.affine.substitute(values);
  for (Guard& guard : access.guards) guard.value = guard.value.substitute(values);
}

}  // namespace

Expr::Expr(ExprNode node) : node_(std::make_shared<const ExprNode>(std::move(node))) {}

bool Access::is_affine() const {
  return std::ranges::none_of(indices, [](const Index& index) { return static_cast<bool>(index.loaded); });
}

Expr literal(DType dtype, Scalar value) { return Expr({dtype, Literal{value}}); }

Expr literal(DType dtype, double value) { return literal(dtype, make_scalar(dtype, value)); }

Expr axis_value(Affine value) { return Expr({DType::Int64, AxisValue{std::move(value)}}); }

Expr size_value(const Size& size) {
  if (size.is_fixed()) return literal(DType::Int64, Scalar{.integer = size.fixed()});
  return Expr({DType::Int64, AxisValue{{}, size}});
}

Expr reduced(DType dtype) { return Expr({dtype, Reduced{}}); }

Expr cast(DType dtype, const Expr& value) { return value.dtype() == dtype ? value : folded(Op::Cast, dtype, {value}); }

bool can_bit_cast(DType from, DType to) {
  const auto fills_its_bytes = [](DType dtype) { return dtype != DType::Bool && traits_of(dtype).bits >= 8; };
  return from == to || (byte_size(from) == byte_size(to) && fills_its_bytes(from) && fills_its_bytes(to));
}

Expr bit_cast(DType dtype, const Expr& value) {
  check(can_bit_cast(value.dtype(), dtype), "a bit cast keeps the size");
  return value.dtype() == dtype ? value : folded(Op::BitCast, dtype, {value});
}

bool can_quantize_to(DType dtype) { return is_integer(dtype) && !is_storage(dtype) && byte_size(dtype) <= 2; }

Expr quantize(DType dtype, const Expr& value, const Expr& zero_point) {
  std::vector<Expr> operands = {value, zero_point};
  check(can_quantize_to(dtype) && accepts(Op::Quantize, operands), "float32 is quantised to a narrow integer");
  return folded(Op::Quantize, dtype, std::move(operands));
}

bool accepts(Op op, std::span<const Expr> operands) {
  if (std::ssize(operands) != operand_count(op)) return false;
  if (!std::ranges::all_of(operands, [](const Expr& operand) { return static_cast<bool>(operand); })) return false;
  const DType dtype = operands.back().dtype();
  if (op == Op::Select) return operands[0].dtype() == DType::Bool && operands[1].dtype() == dtype;
  if (!std::ranges::all_of(operands, [&](const Expr& operand) { return operand.dtype() == dtype; })) return false;
  if (op == Op::Cast || op == Op::BitCast) return true;
  if (op == Op::Quantize) return dtype == DType::Float32;
  if (op == Op::DotNibbles) return dtype == DType::Int32;
  if (is_storage(dtype)) return false;
  if ((op >= Op::Sqrt && op <= Op::Atanh) || op == Op::Log1p || op == Op::Expm1 || op == Op::Pow || op == Op::MulAdd) {
    return is_float(dtype);
  }
  if (op == Op::Not || op == Op::And || op == Op::Or || op == Op::Xor) return !is_float(dtype);
  if (op == Op::ShiftLeft || op == Op::ShiftRight) return is_integer(dtype);
  return op == Op::Min || op == Op::Max || is_comparison(op) || dtype != DType::Bool;
}

Expr compute(Op op, std::vector<Expr> operands) {
  if (op == Op::Cast || op == Op::BitCast || op == Op::Quantize || !accepts(op, operands))
    broken(fmt::format("wrong operands for {}", to_string(op)));
  const DType dtype = is_comparison(op) ? DType::Bool : operands.back().dtype();
  return folded(op, dtype, std::move(operands));
}

void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor) {
  std::unordered_set<const ExprNode*> seen;
  const std::function<void(const Expr&)> walk = [&](const Expr& part) {
    if (!seen.insert(part.node()).second) return;
    for_each_child(*part.node(), std::cref(walk));
    visitor(part);
  };
  if (expr) walk(expr);
}

Expr transform(const Expr& expr, const std::function<Expr(const Expr&)>& replace) {
  std::unordered_map<const ExprNode*, Expr> results;
  visit(expr, [&](const Expr& part) {
    bool changed = false;
    for_each_child(*part.node(), [&](const Expr& child) { changed |= results[child.node()].node() != child.node(); });
    Expr rebuilt = part;
    if (changed) {
      ExprNode node = *part.node();
      for_each_child(node, [&](Expr& child) { child = results[child.node()]; });
      rebuilt = Expr(std::move(node));
    }
    results[part.node()] = replace(rebuilt);
  });
  return results[expr.node()];
}

Expr substitute(const Expr& expr, std::span<const Affine> values) {
  return transform(expr, [&](const Expr& part) {
    if (const auto* axis = part.as<AxisValue>()) {
      return Expr({DType::Int64, AxisValue{axis->value.substitute(values), axis->varying}});
    }
    const auto* load = part.as<Load>();
    if (load == nullptr) return part;
    Load moved = *load;
    substitute_affine_parts(moved.access, values);
    return Expr({part.dtype(), std::move(moved)});
  });
}

Access substitute(const Access& access, std::span<const Affine> values) {
  Access moved = access;
  substitute_affine_parts(moved, values);
  for (Index& index : moved.indices) index.loaded = substitute(index.loaded, values);
  return moved;
}

}  // namespace tilesmith
