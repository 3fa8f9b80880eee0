// Softmax and LogSoftmax.
#include "ops/families.h"

namespace tilesmith {
namespace {

// Before opset 13 the dimensions from `axis` on count as one.
std::vector<int> softmax_axes(const OpContext& op, int rank) {
  if (op.opset() >= 13) return {resolve_axis(op.integer("axis", -1), rank)};
  std::vector<int> axes;
  for (int axis = resolve_axis(op.integer("axis", rank == 1 ? 0 : 1), rank); axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

Expr exponential(const Expr& x) { return compute(Op::Exp, {x}); }

void softmax(OpContext& op) {
  const Array& x = op.float_input(0);
  const std::vector<int> axes = softmax_axes(op, x.rank());
  const Array largest = op.reduce("max", x, axes, Op::Max);
  const Array powers = op.map("exp", {x, largest}, [](const auto& e) { return exponential(e[0] - e[1]); });
  const Array share =
      op.reduce("sum", powers, axes, Op::Add, {}, [](const Expr& sum) { return literal(sum.dtype(), 1.0) / sum; });
  op.titled(share, {"softmax", dims_text(x.shape), {}, Title::Kind::Softmax});
  op.set_output(op.map("softmax", {powers, share}, [](const auto& e) { return e[0] * e[1]; }));
}

// The largest element adds exactly 1 to the sum. That is left to Log1p, or the result of a likely class would be 0.
void log_softmax(OpContext& op) {
  const Array& x = op.float_input(0);
  const std::vector<int> axes = softmax_axes(op, x.rank());
  const Array shifted = op.apply(Op::Sub, {x, op.reduce("max", x, axes, Op::Max)});
  const Expr zero = literal(x.dtype, 0.0);
  const auto is_peak = [&](const Expr& e) { return compute(Op::Equal, {e, zero}); };
  const Array peaks =
      op.reduce("peaks", shifted, axes, Op::Add, [&](const Expr& e) { return cast(x.dtype, is_peak(e)); });
  const Array rest =
      op.reduce("sum", shifted, axes, Op::Add, [&](const Expr& e) { return select(is_peak(e), zero, exponential(e)); });
  const Array log_sum = op.map(
      "log", {peaks, rest}, [&](const auto& e) { return compute(Op::Log1p, {e[0] - literal(x.dtype, 1.0) + e[1]}); });
  op.titled(rest, {"log softmax", dims_text(x.shape)});
  op.set_output(op.map("log_softmax", {shifted, log_sum}, [](const auto& e) { return e[0] - e[1]; }));
}

constexpr Operator kOperators[] = {
    {"Softmax", 1, softmax, "axis"},
    {"LogSoftmax", 1, log_softmax, "axis"},
};

}  // namespace

std::span<const Operator> softmax_operators() { return kOperators; }

}  // namespace tilesmith
