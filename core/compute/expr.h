// Scalar expressions over a stage's axes. They are immutable and share their parts, so a value that is used twice
// is computed once.
#pragma once

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "base/id.h"
#include "compute/affine.h"
#include "compute/op.h"

namespace tilesmith {

using TensorId = Id<struct TensorTag>;
struct ExprNode;

class Expr {
 public:
  Expr() = default;
  explicit Expr(ExprNode node);

  explicit operator bool() const { return node_ != nullptr; }
  const ExprNode* node() const { return node_.get(); }
  DType dtype() const;
  template <typename T>
  const T* as() const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

// A position along one dimension. With a `loaded` part (Int64: a table entry or another tensor's value), the sum
// is clamped into the dimension, so no data can make an access leave its tensor.
struct Index {
  Index(Affine affine_part = {}, Expr loaded_part = {})
      : affine(std::move(affine_part)), loaded(std::move(loaded_part)) {}
  Affine affine;
  Expr loaded;
};

// One element of a tensor. Where a guard fails, memory is not touched.
struct Access {
  TensorId tensor;
  std::vector<Index> indices;
  std::vector<Guard> guards;

  bool is_affine() const;
};

struct Literal {
  Scalar value;
};
struct AxisValue {  // Int64
  Affine value;
  Size varying = {};  // added to it; 0 unless it varies
};
struct Load {
  Access access;
  Scalar fill;  // the value where a guard fails
};
struct Reduced {};  // in an epilogue: the result of the reduction
struct Apply {
  Op op;
  std::vector<Expr> operands;
};

struct ExprNode {
  DType dtype;
  std::variant<Literal, AxisValue, Load, Reduced, Apply> content;
};

inline DType Expr::dtype() const { return node_->dtype; }
template <typename T>
const T* Expr::as() const {
  return std::get_if<T>(&node_->content);
}

Expr literal(DType dtype, Scalar value);
Expr literal(DType dtype, double value);
Expr axis_value(Affine value);
Expr size_value(const Size& size);  // Int64, and a literal if it is fixed
Expr reduced(DType dtype);
Expr cast(DType dtype, const Expr& value);
Expr bit_cast(DType dtype, const Expr& value);
bool can_bit_cast(DType from, DType to);
Expr quantize(DType dtype, const Expr& value, const Expr& zero_point);  // see Op::Quantize
bool can_quantize_to(DType dtype);
// Checks the operands' types, and folds literals.
Expr compute(Op op, std::vector<Expr> operands);
bool accepts(Op op, std::span<const Expr> operands);

inline Expr operator-(const Expr& a) { return compute(Op::Neg, {a}); }
inline Expr operator+(const Expr& a, const Expr& b) { return compute(Op::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return compute(Op::Sub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return compute(Op::Mul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return compute(Op::Div, {a, b}); }
inline Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  return compute(Op::Select, {condition, a, b});
}

// Calls `visitor` once for each distinct node, operands and loaded indices first.
void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor);

// Rebuilds from the leaves up. `replace` sees each node after its operands, and returns it or another.
Expr transform(const Expr& expr, const std::function<Expr(const Expr&)>& replace);

// Puts values[axis] in the place of each axis.
Expr substitute(const Expr& expr, std::span<const Affine> values);
Access substitute(const Access& access, std::span<const Affine> values);

}  // namespace tilesmith
