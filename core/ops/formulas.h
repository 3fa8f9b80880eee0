// Shorthand for writing operators' scalar expressions. A number beside an expression takes that expression's type.
#pragma once

#include <limits>

#include "compute/expr.h"

namespace tilesmith::formula {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The operands of FlowBuilder::map, an element of each.
using Elements = std::vector<Expr>;

inline Expr like(const Expr& x, double value) { return literal(x.dtype(), value); }

// Sizes as values: `size` as a number of any type, and `position + offset` or `size` as Int64.
inline Expr size_as(DType dtype, const Size& size) {
  return size.is_fixed() ? literal(dtype, static_cast<double>(size.fixed())) : cast(dtype, size_value(size));
}
inline Expr offset_value(const Affine& position, const Size& offset) {
  return offset.is_fixed() ? axis_value(position + offset.fixed()) : Expr({DType::Int64, AxisValue{position, offset}});
}
inline Expr extent_value(const Size& size) { return offset_value({}, size); }

// `position + offset` as an index. It is a loaded one if the offset varies, so a view is the faster way.
inline Index offset_index(const Affine& position, const Size& offset) {
  return offset.is_fixed() ? Index(position + offset.fixed()) : Index(0, offset_value(position, offset));
}

inline Expr operator+(const Expr& a, double b) { return a + like(a, b); }
inline Expr operator-(const Expr& a, double b) { return a - like(a, b); }
inline Expr operator*(const Expr& a, double b) { return a * like(a, b); }
inline Expr operator/(const Expr& a, double b) { return a / like(a, b); }
inline Expr operator-(double a, const Expr& b) { return like(b, a) - b; }
inline Expr operator/(double a, const Expr& b) { return like(b, a) / b; }

inline Expr minimum(const Expr& a, const Expr& b) { return compute(Op::Min, {a, b}); }
inline Expr maximum(const Expr& a, const Expr& b) { return compute(Op::Max, {a, b}); }
inline Expr clamped(const Expr& x, double low, double high) { return minimum(maximum(x, like(x, low)), like(x, high)); }
inline Expr magnitude(const Expr& x) { return compute(Op::Abs, {x}); }
inline Expr square(const Expr& x) { return x * x; }
inline Expr square_root(const Expr& x) { return compute(Op::Sqrt, {x}); }
inline Expr exponential(const Expr& x) { return compute(Op::Exp, {x}); }
inline Expr logarithm(const Expr& x) { return compute(Op::Log, {x}); }

inline Expr equal(const Expr& a, const Expr& b) { return compute(Op::Equal, {a, b}); }
inline Expr less(const Expr& a, const Expr& b) { return compute(Op::Less, {a, b}); }
inline Expr at_most(const Expr& a, const Expr& b) { return compute(Op::LessEqual, {a, b}); }
inline Expr is_zero(const Expr& x) { return equal(x, like(x, 0)); }
inline Expr is_negative(const Expr& x) { return less(x, like(x, 0)); }
inline Expr both(const Expr& a, const Expr& b) { return compute(Op::And, {a, b}); }
inline Expr either(const Expr& a, const Expr& b) { return compute(Op::Or, {a, b}); }
inline Expr opposite(const Expr& x) { return compute(Op::Not, {x}); }
inline Expr is_not_a_number(const Expr& x) { return opposite(equal(x, x)); }

// 0 <= x < extent.
inline Expr within(const Expr& x, const Size& extent) {
  return both(opposite(is_negative(x)), less(x, size_as(x.dtype(), extent)));
}

// The remainder with the divisor's sign.
inline Expr modulo(const Expr& a, const Expr& b) {
  const Expr rest = compute(Op::Rem, {a, b});
  return select(both(opposite(is_zero(rest)), compute(Op::Xor, {is_negative(rest), is_negative(b)})), rest + b, rest);
}

// An index as Int64, where a negative one counts back from `extent`.
inline Expr from_end(const Expr& index, const Size& extent) {
  const Expr wide = cast(DType::Int64, index);
  return select(is_negative(wide), wide + extent_value(extent), wide);
}

}  // namespace tilesmith::formula
