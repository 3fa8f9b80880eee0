// Bounds on a formula. Plain interval arithmetic cannot see that n - 2 * (n / 2) is 0 or 1, or that b * n - n is never
// negative, and both decide whether a guard is needed. So operations are opened up, and products tried at their
// corners.
#include <algorithm>

#include "base/size_terms.h"

namespace tilesmith {
namespace {

using Kind = SizeStep::Kind;

constexpr int64_t kUnbounded = int64_t{1} << 62;
constexpr size_t kMostCornerAtoms = 6;
constexpr int kMostOpenings = 32;

// Stays within kUnbounded, which stands for any more.
int64_t limited(__int128 value) { return static_cast<int64_t>(std::clamp<__int128>(value, -kUnbounded, kUnbounded)); }

SizeRange times(SizeRange a, SizeRange b) {
  const auto product = [](int64_t x, int64_t y) { return limited(static_cast<__int128>(x) * y); };
  const auto [low, high] =
      std::minmax({product(a.low, b.low), product(a.low, b.high), product(a.high, b.low), product(a.high, b.high)});
  return {low, high};
}

SizeRange common(SizeRange a, SizeRange b) { return {std::max(a.low, b.low), std::min(a.high, b.high)}; }

bool is_bounded(SizeRange range) { return range.low > -kUnbounded && range.high < kUnbounded; }

template <typename RangeOfAtom>
SizeRange by_intervals(const SizeSum& sum, RangeOfAtom range_of_atom) {
  SizeRange total;
  for (const SizeTerm& term : sum) {
    SizeRange product{term.factor, term.factor};
    for (const auto& atom : term.atoms) product = times(product, range_of_atom(*atom));
    if (!is_bounded(product) || !is_bounded(total)) return {-kUnbounded, kUnbounded};
    total = {limited(total.low + product.low), limited(total.high + product.high)};
  }
  return total;
}

// A sum in which no atom is squared has its extremes where each atom has one.
std::optional<SizeRange> by_corners(const SizeSum& sum) {
  std::vector<const SizeAtom*> atoms;
  const auto position = [&](const SizeAtom& atom) {
    return std::ranges::find_if(atoms, [&](const SizeAtom* known) { return compare(*known, atom) == 0; }) -
           atoms.begin();
  };
  size_t uses = 0;
  for (const SizeTerm& term : sum) {
    for (size_t a = 0; a < term.atoms.size(); ++a, ++uses) {
      if (a > 0 && compare(*term.atoms[a - 1], *term.atoms[a]) == 0) return std::nullopt;
      if (position(*term.atoms[a]) == std::ssize(atoms)) atoms.push_back(term.atoms[a].get());
    }
  }
  if (uses == atoms.size() || atoms.size() > kMostCornerAtoms) return std::nullopt;
  SizeRange all{kUnbounded, -kUnbounded};
  for (unsigned corner = 0; corner < 1U << atoms.size(); ++corner) {
    const SizeRange value = by_intervals(sum, [&](const SizeAtom& atom) {
      const int64_t end = (corner >> position(atom) & 1) != 0 ? atom.range.high : atom.range.low;
      return SizeRange{end, end};
    });
    all = {std::min(all.low, value.low), std::max(all.high, value.high)};
  }
  return all;
}

int depth_of(const SizeAtom& atom) {
  int depth = 0;
  for (const Size* operand : {&atom.first, &atom.second}) {
    if (operand->is_fixed()) continue;
    for (const SizeTerm& term : SizeAlgebra::varying_terms(*operand)) {
      for (const auto& inner : term.atoms) depth = std::max(depth, 1 + depth_of(*inner));
    }
  }
  return depth;
}

// The outermost operation that is a term by itself, and whose operands can take its place.
std::optional<size_t> term_to_open(const SizeSum& sum) {
  std::optional<size_t> found;
  int deepest = 0;
  for (size_t t = 0; t < sum.size(); ++t) {
    if (sum[t].atoms.size() != 1) continue;
    const SizeAtom& atom = *sum[t].atoms[0];
    if (atom.kind == Kind::Divide && !atom.second.is_fixed()) continue;
    if (const int depth = depth_of(atom); depth > deepest) {
      deepest = depth;
      found = t;
    }
  }
  return found;
}

// scale * (the sum without one term), plus that term's factor times `value`.
std::optional<SizeSum> with_term_as(SizeSum sum, size_t position, const Size& value, int64_t scale) {
  const int64_t factor = sum[position].factor;
  sum.erase(sum.begin() + static_cast<ptrdiff_t>(position));
  for (SizeTerm& term : sum) {
    if (__builtin_mul_overflow(term.factor, scale, &term.factor)) return std::nullopt;
  }
  for (SizeTerm& term : SizeAlgebra::sum_of(value)) {
    if (__builtin_mul_overflow(term.factor, factor, &term.factor)) return std::nullopt;
    sum.push_back(std::move(term));
  }
  return normalized(std::move(sum));
}

SizeRange bounds(const SizeSum& sum, int& openings);

// d * (x / d) is x less a remainder from 0 to d - 1. A minimum or a maximum is one of its operands.
std::optional<SizeRange> by_opening(const SizeSum& sum, size_t position, int& openings) {
  const SizeAtom& atom = *sum[position].atoms[0];
  const int64_t factor = sum[position].factor;
  const int64_t scale = atom.kind == Kind::Divide ? atom.second.fixed() : 1;
  const std::optional<SizeSum> first = with_term_as(sum, position, atom.first, scale);
  if (!first) return std::nullopt;
  const SizeRange a = bounds(*first, openings);
  if (atom.kind == Kind::Divide) {
    const SizeRange rest = times({0, scale - 1}, {factor, factor});
    if (!is_bounded(a) || !is_bounded(rest)) return std::nullopt;
    return SizeRange{ceil_div(a.low - rest.high, scale), floor_div(a.high - rest.low, scale)};
  }
  const std::optional<SizeSum> second = with_term_as(sum, position, atom.second, 1);
  if (!second) return std::nullopt;
  const SizeRange b = bounds(*second, openings);
  if ((atom.kind == Kind::Min) == (factor > 0)) return SizeRange{std::min(a.low, b.low), std::min(a.high, b.high)};
  return SizeRange{std::max(a.low, b.low), std::max(a.high, b.high)};
}

SizeRange bounds(const SizeSum& sum, int& openings) {
  SizeRange range = by_intervals(sum, [](const SizeAtom& atom) { return atom.range; });
  if (std::ranges::count_if(sum, [](const SizeTerm& term) { return !term.atoms.empty(); }) < 2) return range;
  range = common(range, by_corners(sum).value_or(range));
  const std::optional<size_t> position = term_to_open(sum);
  if (!position || --openings < 0) return range;
  return common(range, by_opening(sum, *position, openings).value_or(range));
}

}  // namespace

SizeRange range_of(const SizeSum& sum) {
  int openings = kMostOpenings;
  return bounds(sum, openings);
}

}  // namespace tilesmith
