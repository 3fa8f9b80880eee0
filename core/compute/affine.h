// Integer expressions that are a constant plus multiples of numbered variables: a stage's axes, or loop counters.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "base/size.h"

namespace tilesmith {

// Both ends are included.
struct Interval {
  int64_t low = 0;
  int64_t high = 0;
  bool operator==(const Interval&) const = default;
};

class Affine {
 public:
  struct Term {
    int variable;
    int64_t coefficient;
    auto operator<=>(const Term&) const = default;
  };

  Affine(int64_t constant = 0) : constant_(constant) {}
  static Affine variable(int number);

  int64_t constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }  // by variable, and none is zero
  bool is_constant() const { return terms_.empty(); }
  int64_t coefficient(int variable) const;

  // Each takes one entry for every variable, by number.
  int64_t evaluate(std::span<const int64_t> values) const;
  Affine substitute(std::span<const Affine> values) const;
  Interval bounds(std::span<const Interval> ranges) const;

  Affine& add(const Affine& other, int64_t factor = 1);
  Affine& operator+=(const Affine& other) { return add(other); }
  friend Affine operator+(Affine a, const Affine& b) { return std::move(a.add(b)); }
  friend Affine operator-(Affine a, const Affine& b) { return std::move(a.add(b, -1)); }
  friend Affine operator*(const Affine& a, int64_t factor) { return std::move(Affine().add(a, factor)); }
  auto operator<=>(const Affine&) const = default;

 private:
  int64_t constant_;
  std::vector<Term> terms_;
};

// Holds when 0 <= value < extent.
struct Guard {
  Affine value;
  int64_t extent = 0;
  Size varying = {};  // the extent's formula, if it varies: see compute/dag.h

  static Guard below(Affine value, const Size& size) {
    return {std::move(value), size.high(), size.is_fixed() ? Size() : size};
  }
  Size size() const { return varying.is_fixed() ? extent : varying; }
  bool operator==(const Guard&) const = default;
  std::strong_ordering operator<=>(const Guard& other) const;
};

}  // namespace tilesmith
