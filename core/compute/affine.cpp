#include "compute/affine.h"

#include <algorithm>
#include <tuple>

namespace tilesmith {

Affine Affine::variable(int number) {
  Affine affine;
  affine.terms_.push_back({number, 1});
  return affine;
}

int64_t Affine::coefficient(int variable) const {
  const auto term = std::ranges::find(terms_, variable, &Term::variable);
  return term == terms_.end() ? 0 : term->coefficient;
}

int64_t Affine::evaluate(std::span<const int64_t> values) const {
  int64_t sum = constant_;
  for (const Term& term : terms_) sum += term.coefficient * values[term.variable];
  return sum;
}

Affine Affine::substitute(std::span<const Affine> values) const {
  Affine sum = constant_;
  for (const Term& term : terms_) sum.add(values[term.variable], term.coefficient);
  return sum;
}

Interval Affine::bounds(std::span<const Interval> ranges) const {
  Interval sum{constant_, constant_};
  for (const auto [variable, coefficient] : terms_) {
    const Interval range = ranges[variable];
    sum.low += coefficient * (coefficient > 0 ? range.low : range.high);
    sum.high += coefficient * (coefficient > 0 ? range.high : range.low);
  }
  return sum;
}

Affine& Affine::add(const Affine& other, int64_t factor) {
  if (&other == this) return add(Affine(other), factor);
  if (factor == 0) return *this;
  constant_ += other.constant_ * factor;
  for (const auto [variable, coefficient] : other.terms_) {
    const auto place = std::ranges::lower_bound(terms_, variable, {}, &Term::variable);
    if (place == terms_.end() || place->variable != variable) {
      terms_.insert(place, {variable, coefficient * factor});
    } else if ((place->coefficient += coefficient * factor) == 0) {
      terms_.erase(place);
    }
  }
  return *this;
}

std::strong_ordering Guard::operator<=>(const Guard& other) const {
  const auto order = std::tie(value, extent) <=> std::tie(other.value, other.extent);
  return order != 0 ? order : compare(varying, other.varying);
}

}  // namespace tilesmith
