#include "compute/op.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace tilesmith {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"cast",  "neg",        "abs",         "not",   "sqrt", "exp",        "log",    "tanh",   "erf",  "floor", "ceil",
     "round", "sin",        "cos",         "tan",   "asin", "acos",       "atan",   "sinh",   "cosh", "asinh", "acosh",
     "atanh", "add",        "sub",         "mul",   "div",  "rem",        "pow",    "min",    "max",  "and",   "or",
     "xor",   "shift_left", "shift_right", "equal", "less", "less_equal", "select", "mul_add"});
static_assert(kNames.size() == static_cast<size_t>(Op::MulAdd) + 1);

int64_t wrap(DType dtype, int64_t value) {
  if (dtype == DType::Bool) return value & 1;
  if (dtype == DType::Float32) return value;
  return with_element_type(dtype, [&]<typename T>(T) { return static_cast<int64_t>(static_cast<T>(value)); });
}

int64_t truncate(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return value <= -0x1p63 ? std::numeric_limits<int64_t>::min() : static_cast<int64_t>(value);
}

Scalar convert(DType from, DType to, Scalar value) {
  const bool real = from == DType::Float32;
  if (to == DType::Float32) return {.real = real ? value.real : static_cast<float>(value.integer)};
  if (to == DType::Bool) return {.integer = real ? value.real != 0 : value.integer != 0};
  return {.integer = wrap(to, real ? truncate(value.real) : value.integer)};
}

float real_op(Op op, float a, float b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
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
int64_t integer_op(Op op, int64_t bits, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Neg: return static_cast<int64_t>(-x);
    case Op::Abs: return static_cast<int64_t>(a < 0 ? -x : x);
    case Op::Not: return ~a;
    case Op::Add: return static_cast<int64_t>(x + y);
    case Op::Sub: return static_cast<int64_t>(x - y);
    case Op::Mul: return static_cast<int64_t>(x * y);
    case Op::Div: return b == 0 ? 0 : b == -1 ? static_cast<int64_t>(-x) : a / b;
    case Op::Rem: return b == 0 || b == -1 ? 0 : a % b;
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::ShiftLeft: return b < 0 || b >= bits ? 0 : static_cast<int64_t>(x << y);
    case Op::ShiftRight: return b < 0 || b >= bits ? 0 : a >> b;
    default: broken("not an operation on integers");
  }
}

template <typename T>
bool compare(Op op, T a, T b) {
  return op == Op::Equal ? a == b : op == Op::Less ? a < b : a <= b;
}

}  // namespace

int operand_count(Op op) { return op < Op::Add ? 1 : op < Op::Select ? 2 : 3; }

std::string_view to_string(Op op) { return kNames.at(static_cast<size_t>(op)); }

std::optional<Op> parse_op(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Op>(found - kNames.begin());
}

Scalar make_scalar(DType dtype, double value) {
  if (dtype == DType::Float32) return {.real = static_cast<float>(value)};
  if (dtype == DType::Bool) return {.integer = std::isinf(value) ? value > 0 : value != 0};
  return with_element_type(dtype, [&]<typename T>(T) {
    using Limits = std::numeric_limits<std::conditional_t<std::is_integral_v<T>, T, int>>;
    return Scalar{.integer = std::clamp<int64_t>(truncate(value), Limits::lowest(), Limits::max())};
  });
}

Scalar read_scalar(DType dtype, const void* base, int64_t position) {
  return with_element_type(dtype, [&]<typename T>(T) {
    const T value = static_cast<const T*>(base)[position];
    if constexpr (std::is_floating_point_v<T>) {
      return Scalar{.real = value};
    } else {
      return Scalar{.integer = dtype == DType::Bool ? value != 0 : value};
    }
  });
}

void write_scalar(DType dtype, void* base, int64_t position, Scalar value) {
  with_element_type(dtype, [&]<typename T>(T) {
    static_cast<T*>(base)[position] =
        std::is_floating_point_v<T> ? static_cast<T>(value.real) : static_cast<T>(value.integer);
  });
}

void apply_op(Op op, DType operand_type, DType result_type, std::span<const Scalar* const> operands,
              std::span<Scalar> result) {
  const Scalar* a = operands.front();
  const Scalar* b = operands[operands.size() > 1 ? 1 : 0];
  const Scalar* c = operands.back();
  const bool real = operand_type == DType::Float32;
  const auto each = [&](auto function) {
    for (size_t i = 0; i < result.size(); ++i) result[i] = function(i);
  };
  if (op == Op::Cast) {
    each([&](size_t i) { return convert(operand_type, result_type, a[i]); });
  } else if (op == Op::Select) {
    each([&](size_t i) { return a[i].integer != 0 ? b[i] : c[i]; });
  } else if (op == Op::MulAdd) {
    // The product is exact in double precision.
    each([&](size_t i) { return Scalar{.real = static_cast<float>(double{a[i].real} * b[i].real + c[i].real)}; });
  } else if (op >= Op::Equal) {
    each([&](size_t i) {
      return Scalar{.integer = real ? compare(op, a[i].real, b[i].real) : compare(op, a[i].integer, b[i].integer)};
    });
  } else if (real && op == Op::Mul) {  // the commonest, spared the dispatch on each element
    each([&](size_t i) { return Scalar{.real = a[i].real * b[i].real}; });
  } else if (real) {
    each([&](size_t i) { return Scalar{.real = real_op(op, a[i].real, b[i].real)}; });
  } else {
    const int64_t bits = 8 * byte_size(operand_type);
    each([&](size_t i) {
      return Scalar{.integer = wrap(result_type, integer_op(op, bits, a[i].integer, b[i].integer))};
    });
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
