// MatMul, Gemm and Det.
#include <fmt/format.h>

#include <utility>

#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/products.h"

namespace tilesmith {
namespace {

Size rows(const Matrices& m) { return m.array.shape[m.array.rank() - (m.transposed ? 1 : 2)]; }
Size columns(const Matrices& m) { return m.array.shape[m.array.rank() - (m.transposed ? 2 : 1)]; }
Dims batch_shape(const Matrices& m) { return {m.array.shape.begin(), m.array.shape.end() - 2}; }

Expr element(const Matrices& m, Indices indices, const Affine& row, const Affine& column) {
  indices[indices.size() - 2] = m.transposed ? column : row;
  indices[indices.size() - 1] = m.transposed ? row : column;
  return m.array.broadcast(indices);
}

}  // namespace

Array matrix_product(OpContext& op, const Matrices& a, const Matrices& b) {
  const std::optional<Size> depth = op.unify(columns(a), rows(b));
  if (!depth || a.array.dtype != b.array.dtype || a.array.dtype == DType::Bool) {
    fail("{}[{}] and {}[{}] cannot be multiplied", to_string(a.array.dtype), dims_text(a.array.shape),
         to_string(b.array.dtype), dims_text(b.array.shape));
  }
  Dims shape = op.broadcast_shapes(batch_shape(a), batch_shape(b));
  const Size batch = count_of(shape);
  shape.insert(shape.end(), {rows(a), columns(b)});
  const Array result = op.compute("matmul", shape, [&](Stage& stage, const Indices& at) {
    const size_t row = at.size() - 2;
    for (size_t d = 0; d < row; ++d) stage.axes[d].name = row == 1 ? "b" : fmt::format("b{}", d);
    stage.axes[row].name = "i";
    stage.axes[row + 1].name = "j";
    const Affine k = stage.add_reduction("k", *depth);
    stage.reducer = Op::Add;
    return element(a, at, at[row], k) * element(b, at, k, at[row + 1]);
  });
  const std::string each = fmt::format("{}>{}", dims_text({rows(a), columns(a)}), columns(b));
  return op.titled(result, {"matmul", batch == 1 ? each : fmt::format("{} of {}", batch, each)});
}

Array matmul_product(OpContext& op, const Array& a, const Array& b) {
  if (a.rank() == 0 || b.rank() == 0) fail("a scalar is not a matrix");
  const Array result = matrix_product(op, {a.rank() == 1 ? op.reshape(a, {1, a.shape[0]}) : a},
                                      {b.rank() == 1 ? op.reshape(b, {b.shape[0], 1}) : b});
  Dims shape = result.shape;
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return op.reshape(result, std::move(shape));
}

namespace {

void matmul(OpContext& op) {
  const Array& a = op.input(0);
  op.set_output(matmul_product(op, a, op.input(1)));
}

Array scaled(OpContext& op, const Array& x, float factor) {
  if (factor == 1) return x;
  if (!is_float(x.dtype)) unsupported("alpha or beta with the type {}", to_string(x.dtype));
  return op.map("scale", {x, op.scalar(x.dtype, factor)}, [](const auto& e) { return e[0] * e[1]; });
}

// From opset 29 the first operand may be a vector, or a batch of matrices.
Array gemm_product(OpContext& op) {
  const Array& a = op.input(0);
  const Array& b = op.input(1);
  if (b.rank() != 2 || a.rank() == 0 || (a.rank() != 2 && op.opset() < 29)) {
    fail("the shapes {} and {} are not both matrices", dims_text(a.shape), dims_text(b.shape));
  }
  if (a.rank() > 1) return matrix_product(op, {a, op.flag("transA")}, {b, op.flag("transB")});
  const Array row = matrix_product(op, {op.reshape(a, {1, a.shape[0]})}, {b, op.flag("transB")});
  return op.reshape(row, {row.shape[1]});
}

void gemm(OpContext& op) {
  const Array result = scaled(op, gemm_product(op), op.real("alpha", 1));
  if (!op.has_input(2) || op.real("beta", 1) == 0) return op.set_output(result);
  const Array bias = scaled(op, op.input(2), op.real("beta", 1));
  if (bias.dtype != result.dtype || !op.unify_shapes(op.broadcast_shapes(result.shape, bias.shape), result.shape)) {
    fail("{}[{}] cannot be added to a product of shape {}", to_string(bias.dtype), dims_text(bias.shape),
         dims_text(result.shape));
  }
  op.set_output(op.map("bias", {result, bias}, [](const auto& e) { return e[0] + e[1]; }));
}

// Gaussian elimination in doubles. Each step swaps the row with the largest first element to the top, and leaves a
// matrix that is smaller by one.
void determinant(OpContext& op) {
  using namespace formula;
  constexpr int64_t kLargestOrder = 32;  // each step is a few tasks
  const Array& x = op.float_input(0);
  if (x.rank() < 2 || !op.unify(x.shape.back(), x.shape[x.rank() - 2])) fail("{} is not square", dims_text(x.shape));
  const int64_t order = x.shape.back().fixed();
  if (order > kLargestOrder) unsupported("{} rows, where the limit is {}", order, kLargestOrder);
  const Dims shape(x.shape.begin(), x.shape.end() - 2);
  const Size count = count_of(shape);
  Array rest = op.reshape(cast_array(op, x, DType::Float64), {count, order, order});
  Array result = op.expand(op.scalar(DType::Float64, 1), {count});
  for (int64_t n = order; n > 0; --n) {
    const Array best = op.call("ArgMax", {op.apply(Op::Abs, {op.slice(rest, 2, 0, 1)})}, {{"axis", int64_t{1}}});
    const auto top = [&](const Affine& matrix) { return best.at({matrix, 0, 0}); };
    const auto pivot = [&](const Affine& matrix) { return rest.gather({matrix, Index(0, top(matrix)), Affine()}); };
    result = op.compute("det", {count}, [&](Stage&, const Indices& at) {
      return result.at(at) * select(is_zero(top(at[0])), pivot(at[0]), -pivot(at[0]));
    });
    rest = op.compute("eliminate", {count, n - 1, n - 1}, [&](Stage&, const Indices& at) {
      const Expr below = axis_value(at[1] + 1);
      const Index row(0, select(equal(below, top(at[0])), like(below, 0), below));
      const Expr first = rest.gather({at[0], row, Affine()});
      const Expr factor = select(is_zero(first), first, first / pivot(at[0]));
      return rest.gather({at[0], row, at[2] + 1}) - factor * rest.gather({at[0], Index(0, top(at[0])), at[2] + 1});
    });
  }
  op.set_output(op.reshape(cast_array(op, result, x.dtype), shape));
}

constexpr Operator kOperators[] = {
    {"Gemm", 1, gemm, "alpha beta broadcast transA transB"},
    {"MatMul", 1, matmul},
    {"Det", 11, determinant, "", "at most 32 rows, and a fixed number"},
};

}  // namespace

std::span<const Operator> matrix_operators() { return kOperators; }

}  // namespace tilesmith
