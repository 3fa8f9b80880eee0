// The scalar operations of tensor expressions and of the loop IR, and what each one means.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/dtype.h"

namespace tilesmith {

// Operands share one type, which is also the result's, except as noted. No operation traps: integers wrap, and
// division by zero gives zero. Only Cast, BitCast and Select take a storage type.
enum class Op {
  // One operand.
  // To the result's type, rounding once. Float to integer truncates and saturates at int64 (upwards at uint64, for that
  // type), then wraps; NaN gives 0.
  Cast,
  Neg,
  Abs,
  Not,  // logical on Bool, bitwise on integers
  // One float operand. Compiled for Float32, some are approximations, whose errors the manual gives.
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
  Pow,  // floats only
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
  MulAdd,  // a * b + c in floats, rounded once; lowering makes these
  // One operand again.
  Log1p,    // log(1 + a) of a float
  Expm1,    // exp(a) - 1 of a float
  BitCast,  // the same bits as the result's type, which has the same size and is not Bool
  // Two Float32 operands, and a result of an integer type of 8 or 16 bits: a rounded with halves going to even, plus
  // b, which is a whole number in the type's range. That saturates, and NaN gives the lowest value.
  Quantize,
  // Three Int32 operands: a, plus each byte of b, as a signed number, times the low four bits of that byte of c.
  DotNibbles,
};

int operand_count(Op op);
bool is_comparison(Op op);
std::string_view to_string(Op op);
std::optional<Op> parse_op(std::string_view name);

// A value of any type: `real` serves Float32 and `integer` the rest. The other field is zero. Of the other floats, and
// of UInt64, `integer` holds the bits.
struct Scalar {
  float real = 0;
  int64_t integer = 0;
  bool operator==(const Scalar&) const = default;
};

// Converts to `dtype`. An infinity becomes an integer type's limit.
Scalar make_scalar(DType dtype, double value);
// The nearest double, for any type.
double to_double(DType dtype, Scalar value);

Scalar read_scalar(DType dtype, const void* base, int64_t position);
void write_scalar(DType dtype, void* base, int64_t position, Scalar value);

// Applies `op` to rows of equal length. `operand_type` is the last operand's. `result` may be an operand.
void apply_op(Op op, DType operand_type, DType result_type, std::span<const Scalar* const> operands,
              std::span<Scalar> result);

// The value that leaves others unchanged under Add, Mul, Min or Max.
Scalar identity_of(Op reducer, DType dtype);

}  // namespace tilesmith
