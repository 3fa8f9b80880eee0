#include "compute/op.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/conversion.h"
#include "base/error.h"

namespace tilesmith {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"cast",    "neg",   "abs",   "not",      "sqrt",       "exp",         "log",   "tanh", "erf",        "floor",
     "ceil",    "round", "sin",   "cos",      "tan",        "asin",        "acos",  "atan", "sinh",       "cosh",
     "asinh",   "acosh", "atanh", "add",      "sub",        "mul",         "div",   "rem",  "pow",        "min",
     "max",     "and",   "or",    "xor",      "shift_left", "shift_right", "equal", "less", "less_equal", "select",
     "mul_add", "log1p", "expm1", "bit_cast", "quantize",   "dot_nibbles"});
static_assert(kNames.size() == static_cast<size_t>(Op::DotNibbles) + 1);

// T is a type that with_element_type() gives.
template <typename T>
Scalar scalar_of(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return {.real = value};
  } else if constexpr (std::is_same_v<T, double>) {
    return {.integer = std::bit_cast<int64_t>(value)};
  } else {
    return {.integer = static_cast<int64_t>(value)};
  }
}

template <typename T>
T value_of(Scalar value) {
  if constexpr (std::is_same_v<T, float>) {
    return value.real;
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(value.integer);
  } else {
    return static_cast<T>(value.integer);
  }
}

int64_t wrap(DType dtype, int64_t value) {
  if (dtype == DType::Bool) return value & 1;
  if (dtype == DType::UInt4) return value & 15;
  if (dtype == DType::Int4) return (value & 7) - (value & 8);
  return with_element_type(dtype, [&]<typename T>(T) { return static_cast<int64_t>(static_cast<T>(value)); });
}

int64_t truncate(DType to, double value) {
  if (std::isnan(value)) return 0;
  if (to == DType::UInt64 && value >= 0x1p63) {
    return static_cast<int64_t>(value >= 0x1p64 ? std::numeric_limits<uint64_t>::max() : static_cast<uint64_t>(value));
  }
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return value <= -0x1p63 ? std::numeric_limits<int64_t>::min() : static_cast<int64_t>(value);
}

// Where a double cannot hold it, the low bits become one bit that says whether any was set. Rounding that to a narrower
// float gives what rounding the integer itself would.
double sticky_double(DType from, int64_t value) {
  const bool negative = value < 0 && is_signed_integer(from);
  uint64_t size = negative ? -static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
  if (size >> 53 != 0 && (size & 0x7ff) != 0) size = (size & ~uint64_t{0x7ff}) | 0x800;
  return negative ? -static_cast<double>(size) : static_cast<double>(size);
}

Scalar convert(DType from, DType to, Scalar value) {
  if (is_float(to)) {
    const bool is_direct = is_float(from) || to == DType::Float64;
    return make_scalar(to, is_direct ? to_double(from, value) : sticky_double(from, value.integer));
  }
  if (to == DType::Bool) return {.integer = to_double(from, value) != 0};
  return {.integer = wrap(to, is_float(from) ? truncate(to, to_double(from, value)) : value.integer)};
}

Scalar same_bits(DType from, DType to, Scalar value) {
  const int64_t bits = from == DType::Float32 ? std::bit_cast<int32_t>(value.real) : value.integer;
  if (to == DType::Float32) return {.real = std::bit_cast<float>(static_cast<int32_t>(bits))};
  return {.integer = to == DType::Float64 ? bits : wrap(to, bits)};
}

template <typename T>
T real_op(Op op, T a, T b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tan: return std::tan(a);
    case Op::Asin: return std::asin(a);
    case Op::Acos: return std::acos(a);
    case Op::Atan: return std::atan(a);
    case Op::Sinh: return std::sinh(a);
    case Op::Cosh: return std::cosh(a);
    case Op::Asinh: return std::asinh(a);
    case Op::Acosh: return std::acosh(a);
    case Op::Atanh: return std::atanh(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return std::fmod(a, b);
    case Op::Pow: return std::pow(a, b);
    case Op::Min: return b < a ? b : a;
    case Op::Max: return a < b ? b : a;
    default: broken("not an operation on floats");
  }
}

// Unsigned arithmetic wraps, where signed overflow would be undefined.
int64_t integer_op(Op op, const TypeTraits& type, int64_t a, int64_t b) {
  const int64_t bits = 8 * type.bytes;
  const bool sign = type.kind == TypeKind::Signed;
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Neg: return static_cast<int64_t>(-x);
    case Op::Abs: return static_cast<int64_t>(sign && a < 0 ? -x : x);
    case Op::Not: return ~a;
    case Op::Add: return static_cast<int64_t>(x + y);
    case Op::Sub: return static_cast<int64_t>(x - y);
    case Op::Mul: return static_cast<int64_t>(x * y);
    case Op::Div: return b == 0 ? 0 : sign && b != -1 ? a / b : static_cast<int64_t>(sign ? -x : x / y);
    case Op::Rem: return b == 0 || (sign && b == -1) ? 0 : sign ? a % b : static_cast<int64_t>(x % y);
    case Op::Min: return (sign ? b < a : y < x) ? b : a;
    case Op::Max: return (sign ? a < b : x < y) ? b : a;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::ShiftLeft: return b < 0 || b >= bits ? 0 : static_cast<int64_t>(x << y);
    case Op::ShiftRight: return b < 0 || b >= bits ? 0 : sign ? a >> b : static_cast<int64_t>(x >> y);
    default: broken("not an operation on integers");
  }
}

int32_t dot_nibbles(int64_t sum, int64_t bytes, int64_t nibbles) {
  for (int shift = 0; shift < 32; shift += 8) sum += static_cast<int8_t>(bytes >> shift) * (nibbles >> shift & 15);
  return static_cast<int32_t>(sum);
}

template <typename T>
bool compare(Op op, T a, T b) {
  return op == Op::Equal ? a == b : op == Op::Less ? a < b : a <= b;
}

template <typename T>
void apply_real_op(Op op, const Scalar* a, const Scalar* b, const Scalar* c, std::span<Scalar> result) {
  const auto each = [&](auto function) {
    for (size_t i = 0; i < result.size(); ++i)
      result[i] = scalar_of<T>(function(value_of<T>(a[i]), value_of<T>(b[i]), i));
  };
  if (op == Op::MulAdd) {
    each([&](T x, T y, size_t i) { return std::fma(x, y, value_of<T>(c[i])); });
  } else if (op == Op::Mul) {  // these are the commonest, and are spared the dispatch on each element
    each([](T x, T y, size_t) { return x * y; });
  } else if (op == Op::Add) {
    each([](T x, T y, size_t) { return x + y; });
  } else if (op == Op::Sub) {
    each([](T x, T y, size_t) { return x - y; });
  } else {
    each([&](T x, T y, size_t) { return real_op(op, x, y); });
  }
}

}  // namespace

int operand_count(Op op) {
  if (op == Op::Quantize) return 2;
  if (op == Op::DotNibbles) return 3;
  return op < Op::Add || op > Op::MulAdd ? 1 : op < Op::Select ? 2 : 3;
}

bool is_comparison(Op op) { return op == Op::Equal || op == Op::Less || op == Op::LessEqual; }

std::string_view to_string(Op op) { return kNames.at(static_cast<size_t>(op)); }

std::optional<Op> parse_op(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Op>(found - kNames.begin());
}

Scalar make_scalar(DType dtype, double value) {
  if (dtype == DType::Bool) return {.integer = std::isinf(value) ? value > 0 : value != 0};
  if (is_storage_float(dtype)) return {.integer = to_storage_bits(dtype, value)};
  if (dtype == DType::UInt4) return {.integer = std::clamp<int64_t>(truncate(dtype, value), 0, 15)};
  if (dtype == DType::Int4) return {.integer = std::clamp<int64_t>(truncate(dtype, value), -8, 7)};
  if (dtype == DType::UInt64) return {.integer = truncate(dtype, std::max(value, 0.0))};
  return with_element_type(dtype, [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_floating_point_v<T>) {
      return scalar_of(static_cast<T>(value));
    } else {
      return scalar_of(std::clamp(truncate(dtype, value), static_cast<int64_t>(Limits::lowest()),
                                  static_cast<int64_t>(Limits::max())));
    }
  });
}

double to_double(DType dtype, Scalar value) {
  if (is_storage_float(dtype)) return from_storage_bits(dtype, value_of<uint16_t>(value));
  return with_element_type(dtype, [&]<typename T>(T) { return static_cast<double>(value_of<T>(value)); });
}

Scalar read_scalar(DType dtype, const void* base, int64_t position) {
  if (dtype == DType::Bool) return {.integer = static_cast<const uint8_t*>(base)[position] != 0};
  return with_element_type(dtype, [&]<typename T>(T) { return scalar_of(static_cast<const T*>(base)[position]); });
}

void write_scalar(DType dtype, void* base, int64_t position, Scalar value) {
  with_element_type(dtype, [&]<typename T>(T) { static_cast<T*>(base)[position] = value_of<T>(value); });
}

void apply_op(Op op, DType operand_type, DType result_type, std::span<const Scalar* const> operands,
              std::span<Scalar> result) {
  const Scalar* a = operands.front();
  const Scalar* b = operands[operands.size() > 1 ? 1 : 0];
  const Scalar* c = operands.back();
  const auto each = [&](auto function) {
    for (size_t i = 0; i < result.size(); ++i) result[i] = function(i);
  };
  if (op == Op::Cast) {
    each([&](size_t i) { return convert(operand_type, result_type, a[i]); });
  } else if (op == Op::BitCast && operand_type == DType::Float32 && result_type == DType::Int32) {
    // These three find the scale of each weight, and so are spared the dispatch too.
    each([&](size_t i) { return scalar_of(std::bit_cast<int32_t>(a[i].real)); });
  } else if (op == Op::And && operand_type == DType::Int32) {
    each([&](size_t i) { return scalar_of(a[i].integer & b[i].integer); });
  } else if (op == Op::Max && operand_type == DType::Int32) {
    each([&](size_t i) { return scalar_of(std::max(a[i].integer, b[i].integer)); });
  } else if (op == Op::BitCast) {
    each([&](size_t i) { return same_bits(operand_type, result_type, a[i]); });
  } else if (op == Op::Quantize) {
    each([&](size_t i) {
      const double rounded = std::isnan(a[i].real) ? -HUGE_VAL : std::nearbyint(a[i].real);
      return make_scalar(result_type, rounded + b[i].real);
    });
  } else if (op == Op::DotNibbles) {
    each([&](size_t i) { return scalar_of(dot_nibbles(a[i].integer, b[i].integer, c[i].integer)); });
  } else if (op == Op::Select) {
    each([&](size_t i) { return a[i].integer != 0 ? b[i] : c[i]; });
  } else if (is_comparison(op)) {
    with_element_type(operand_type, [&]<typename T>(T) {
      each([&](size_t i) { return Scalar{.integer = compare(op, value_of<T>(a[i]), value_of<T>(b[i]))}; });
    });
  } else if (operand_type == DType::Float32) {
    apply_real_op<float>(op, a, b, c, result);
  } else if (operand_type == DType::Float64) {
    apply_real_op<double>(op, a, b, c, result);
  } else {
    const TypeTraits& type = traits_of(operand_type);
    check(type.kind != TypeKind::Float, "no arithmetic is done in a storage type");
    each([&](size_t i) { return scalar_of(wrap(result_type, integer_op(op, type, a[i].integer, b[i].integer))); });
  }
}

Scalar identity_of(Op reducer, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (reducer) {
    case Op::Add: return make_scalar(dtype, 0);
    case Op::Mul: return make_scalar(dtype, 1);
    case Op::Min: return make_scalar(dtype, kInfinity);
    case Op::Max: return make_scalar(dtype, -kInfinity);
    default: broken("not a reducer");
  }
}

}  // namespace tilesmith
