// The scalar operations of tensor expressions and of the loop IR, and what each one means.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/dtype.h"

namespace tilesmith {

// Operands share one type, which is also the result's, except as noted. No operation traps: integers wrap, and
// division by zero gives zero.
enum class Op {
  // One operand.
  Cast,  // to the result's type; float to integer truncates and saturates at int64, then wraps; NaN gives 0
  Neg,
  Abs,
  Not,  // logical on Bool, bitwise on integers
  // One Float32 operand. Compiled Exp, Log, Tanh and Erf are polynomials, within 1e-6 relative or absolute.
  Sqrt,
  Exp,
  Log,
  Tanh,
  Erf,
  Floor,
  Ceil,
  Round,  // halves go to even
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  // Two operands.
  Add,
  Sub,
  Mul,
  Div,  // integers truncate
  Rem,  // takes the dividend's sign, as in C
  Pow,  // Float32 only
  Min,  // b < a ? b : a, so a NaN passes through from the first operand only
  Max,  // a < b ? b : a
  And,  // these three: Bool and integers
  Or,
  Xor,
  ShiftLeft,  // integers; a count outside the type's width gives 0
  ShiftRight,
  // Two operands and a Bool result.
  Equal,
  Less,
  LessEqual,
  // Three operands.
  Select,  // the first is Bool; both others are evaluated
  MulAdd,  // a * b + c in Float32, rounded once; lowering makes these
};

int operand_count(Op op);
std::string_view to_string(Op op);
std::optional<Op> parse_op(std::string_view name);

// A value of any type: `real` serves Float32 and `integer` the rest. The other field is zero.
struct Scalar {
  float real = 0;
  int64_t integer = 0;
  bool operator==(const Scalar&) const = default;
};

// Converts to `dtype`. An infinity becomes an integer type's limit.
Scalar make_scalar(DType dtype, double value);

Scalar read_scalar(DType dtype, const void* base, int64_t position);
void write_scalar(DType dtype, void* base, int64_t position, Scalar value);

// Applies `op` to rows of equal length. `operand_type` is the last operand's. `result` may be an operand.
void apply_op(Op op, DType operand_type, DType result_type, std::span<const Scalar* const> operands,
              std::span<Scalar> result);

// The value that leaves others unchanged under Add, Mul, Min or Max.
Scalar identity_of(Op reducer, DType dtype);

}  // namespace tilesmith
