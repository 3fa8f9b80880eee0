// A size that may vary between runs: a constant, or a formula of a model's size variables.
//
// A formula is a sum of products of variables, quotients, minima and maxima, in one normal form. It knows an interval
// that holds all its values, and becomes a constant if that is one value. A condition is a size that is 0 or 1.
#pragma once

#include <fmt/format.h>

#include <compare>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/shape.h"

namespace tilesmith {

constexpr int kMostSizeVariables = 256;
constexpr int64_t kLargestSizeVariable = int64_t{1} << 33;

struct SizeVariable {
  int number = 0;    // its position among the model's variables, and in each list of their values
  std::string name;  // for people only
  int64_t low = 0;
  int64_t high = 0;
  int64_t typical = 0;  // where a task is tuned
};

using SizeValues = std::vector<int64_t>;  // by SizeVariable::number

// One step of a formula in postfix order. An operation takes two values from the stack.
struct SizeStep {
  enum class Kind { Constant, Variable, Add, Multiply, Divide, Min, Max };
  Kind kind = Kind::Constant;
  int64_t value = 0;  // the constant, or the variable's number
};

// A quotient is rounded down, and is 0 where the divisor is not positive. Sums and products wrap.
int64_t combine_sizes(SizeStep::Kind kind, int64_t a, int64_t b);

class Size {
 public:
  Size(int64_t value = 0) : constant_(value) {}
  Size(std::floating_point auto) = delete;
  static Size of(const SizeVariable& variable);
  // Throws UserError if the steps are no formula of `variables`.
  static Size of(std::span<const SizeStep> steps, std::span<const SizeVariable> variables);

  bool is_fixed() const { return terms_ == nullptr; }
  // The value of a size that must not vary. Otherwise it throws UserError, as unsupported.
  int64_t fixed() const;
  // These two may overestimate the range.
  int64_t low() const;
  int64_t high() const;
  int64_t typical() const;
  int64_t at(std::span<const int64_t> values) const;

  // The formula is constant() plus each product times its factor.
  int64_t constant() const { return constant_; }
  std::vector<std::pair<Size, int64_t>> products() const;
  std::vector<SizeVariable> variables() const;  // by number
  std::vector<SizeStep> steps() const;
  Size substitute(const std::function<Size(const SizeVariable&)>& value) const;
  std::string text() const;  // "2*batch*length + 1"

  // These throw UserError if a constant overflows.
  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator-(const Size& a) { return a * -1; }
  friend Size operator-(const Size& a, const Size& b) { return a + -b; }
  Size& operator+=(const Size& other) { return *this = *this + other; }
  Size& operator-=(const Size& other) { return *this = *this - other; }
  Size& operator*=(const Size& other) { return *this = *this * other; }

  // The same formula. Sizes that differ in this sense may still be equal in some runs, or in all: see equal().
  friend bool operator==(const Size& a, const Size& b) { return compare(a, b) == 0; }
  // An order for containers, which says nothing about values.
  friend std::strong_ordering compare(const Size& a, const Size& b);
  struct Before {
    bool operator()(const Size& a, const Size& b) const { return compare(a, b) < 0; }
  };

 private:
  friend struct SizeAlgebra;
  struct Terms;

  int64_t constant_;
  std::shared_ptr<const Terms> terms_;
};

// The divisor is positive.
Size floor_div(const Size& a, const Size& b);
Size ceil_div(const Size& a, const Size& b);
Size round_up(const Size& a, const Size& b);
Size remainder(const Size& a, const Size& b);
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);

// Conditions. The product of two is both, and 1 - c is the opposite.
Size less(const Size& a, const Size& b);
Size at_most(const Size& a, const Size& b);
Size equal(const Size& a, const Size& b);
Size select(const Size& condition, const Size& a, const Size& b);
inline bool always(const Size& condition) { return condition == 1; }
inline bool never(const Size& condition) { return condition == 0; }

// A condition that a run's sizes must meet, or else it is refused.
struct SizeCheck {
  Size holds;
  std::string text;  // "the Concat node 'up' needs 2*(height/32) = height/16"
};

// A shape, or strides, of such sizes.
using Dims = std::vector<Size>;

Dims dims_of(const Shape& shape);
bool is_fixed(const Dims& dims);
Shape fixed_shape(const Dims& dims);  // throws as Size::fixed does
Shape bound_shape(const Dims& dims);  // each one's high()
Shape typical_shape(const Dims& dims);
Shape shape_at(const Dims& dims, std::span<const int64_t> values);

// As their namesakes in shape.h. They have names of their own, so that a list in braces still means a Shape there.
Size count_of(const Dims& dims);
Dims row_major_steps(const Dims& dims);
Dims dense_steps(const Dims& dims, const std::vector<int>& order);
Size span_of(const Dims& dims, const Dims& strides);  // of a view that is not empty
std::string dims_text(const Dims& dims);              // "batch x 3 x 224", or as shape_text if all are fixed

}  // namespace tilesmith

template <>
struct fmt::formatter<tilesmith::Size> : fmt::formatter<std::string> {
  auto format(const tilesmith::Size& size, fmt::format_context& context) const {
    return fmt::formatter<std::string>::format(size.text(), context);
  }
};
