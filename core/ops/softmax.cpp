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
  op.titled(share, {"softmax", shape_text(x.shape), {}, Title::Kind::Softmax});
  op.set_output(op.map("softmax", {powers, share}, [](const auto& e) { return e[0] * e[1]; }));
}

void log_softmax(OpContext& op) {
  const Array& x = op.float_input(0);
  const std::vector<int> axes = softmax_axes(op, x.rank());
  const Array shifted = op.apply(Op::Sub, {x, op.reduce("max", x, axes, Op::Max)});
  const Array log_sum =
      op.reduce("sum", shifted, axes, Op::Add, exponential, [](const Expr& sum) { return compute(Op::Log, {sum}); });
  op.titled(log_sum, {"log softmax", shape_text(x.shape)});
  op.set_output(op.map("log_softmax", {shifted, log_sum}, [](const auto& e) { return e[0] - e[1]; }));
}

constexpr Operator kOperators[] = {
    {"Softmax", 1, softmax, "axis"},
    {"LogSoftmax", 1, log_softmax, "axis"},
};

}  // namespace

std::span<const Operator> softmax_operators() { return kOperators; }

}  // namespace tilesmith
