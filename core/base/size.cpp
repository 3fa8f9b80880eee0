// The normal form of sizes, and their arithmetic.
#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/error.h"
#include "base/size_terms.h"

namespace tilesmith {
namespace {

using Kind = SizeStep::Kind;

// Products of sums grow fast, and no model's shapes come near this.
constexpr size_t kMostTerms = 256;

[[noreturn]] void overflow() { fail("a size overflows"); }

std::strong_ordering compare_products(const SizeAtoms& a, const SizeAtoms& b) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                [](const auto& x, const auto& y) { return compare(*x, *y); });
}

bool atom_before(const SizeAtoms::value_type& a, const SizeAtoms::value_type& b) { return compare(*a, *b) < 0; }

int64_t saturated_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  return !__builtin_add_overflow(a, b, &sum) ? sum : a < 0 ? INT64_MIN : INT64_MAX;
}

Size size_of_atom(SizeAtom atom) {
  if (atom.range.low == atom.range.high) return atom.range.low;
  return SizeAlgebra::size_of({{{std::make_shared<const SizeAtom>(std::move(atom))}, 1}});
}

// If the size is one atom, plus a constant.
const SizeAtom* lone_atom(const Size& size, Kind kind) {
  if (size.is_fixed()) return nullptr;
  const SizeSum& sum = SizeAlgebra::varying_terms(size);
  const bool is_lone = sum.size() == 1 && sum[0].factor == 1 && sum[0].atoms.size() == 1;
  return is_lone && sum[0].atoms[0]->kind == kind ? sum[0].atoms[0].get() : nullptr;
}

// Whole multiples of the divisor come out, and quotients of quotients merge, so that equal sizes look alike.
Size divided_by_constant(const Size& a, int64_t divisor) {
  SizeSum whole, rest;
  int64_t shared = divisor;
  for (SizeTerm& term : SizeAlgebra::sum_of(a)) {
    if (term.atoms.empty()) {
      whole.push_back({{}, floor_div(term.factor, divisor)});
      rest.push_back({{}, term.factor - whole.back().factor * divisor});
    } else if (term.factor % divisor == 0) {
      whole.push_back({std::move(term.atoms), term.factor / divisor});
    } else {
      shared = std::gcd(shared, term.factor);
      rest.push_back(std::move(term));
    }
  }
  for (SizeTerm& term : rest) term.factor /= shared;
  divisor /= shared;
  const Size outside = SizeAlgebra::size_of(std::move(whole));
  const Size inside = SizeAlgebra::size_of(std::move(rest));
  if (const SizeAtom* inner = lone_atom(inside, Kind::Divide); inner != nullptr && inner->second.is_fixed()) {
    return outside + floor_div(inner->first + inner->second * inside.constant(), inner->second * divisor);
  }
  const SizeRange range{floor_div(inside.low(), divisor), floor_div(inside.high(), divisor)};
  return outside + size_of_atom({Kind::Divide, {}, inside, divisor, range});
}

// Orders terms so that multiplying by one keeps their order, as long division needs.
const SizeTerm& leading_term(const SizeSum& sum) {
  return *std::ranges::max_element(sum, [](const SizeTerm& a, const SizeTerm& b) {
    return a.atoms.size() != b.atoms.size() ? a.atoms.size() < b.atoms.size() : compare_products(a.atoms, b.atoms) > 0;
  });
}

std::optional<Size> exact_quotient(Size a, const Size& b) {
  const SizeTerm lead = leading_term(SizeAlgebra::varying_terms(b));
  Size quotient;
  for (size_t step = 0; !a.is_fixed() && step < kMostTerms; ++step) {
    const SizeTerm& top = leading_term(SizeAlgebra::varying_terms(a));
    if (top.factor % lead.factor != 0 || !std::ranges::includes(top.atoms, lead.atoms, atom_before)) break;
    SizeTerm part{{}, top.factor / lead.factor};
    std::ranges::set_difference(top.atoms, lead.atoms, std::back_inserter(part.atoms), atom_before);
    const Size more = SizeAlgebra::size_of({std::move(part)});
    quotient += more;
    a -= more * b;
  }
  return a == 0 ? std::optional(quotient) : std::nullopt;
}

bool is_never_above(const Size& a, const Size& b) {
  return a.high() <= b.low() || (!a.is_fixed() && !b.is_fixed() && (a - b).high() <= 0);
}

Size extreme(Kind kind, Size a, Size b) {
  if (is_never_above(a, b)) return kind == Kind::Min ? a : b;
  if (is_never_above(b, a)) return kind == Kind::Min ? b : a;
  if (compare(b, a) < 0) std::swap(a, b);
  const SizeRange range{combine_sizes(kind, a.low(), b.low()), combine_sizes(kind, a.high(), b.high())};
  return size_of_atom({kind, {}, std::move(a), std::move(b), range});
}

template <typename ValueOf>
int64_t evaluate(const Size& size, const ValueOf& value_of) {
  int64_t total = size.constant();
  if (size.is_fixed()) return total;
  for (const SizeTerm& term : SizeAlgebra::varying_terms(size)) {
    int64_t product = term.factor;
    for (const auto& atom : term.atoms) {
      const int64_t value = atom->kind == Kind::Variable ? value_of(atom->variable)
                                                         : combine_sizes(atom->kind, evaluate(atom->first, value_of),
                                                                         evaluate(atom->second, value_of));
      product = combine_sizes(Kind::Multiply, product, value);
    }
    total = combine_sizes(Kind::Add, total, product);
  }
  return total;
}

}  // namespace

int64_t combine_sizes(Kind kind, int64_t a, int64_t b) {
  switch (kind) {
    case Kind::Add: return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
    case Kind::Multiply: return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case Kind::Divide: return b > 0 ? floor_div(a, b) : 0;
    case Kind::Min: return std::min(a, b);
    case Kind::Max: return std::max(a, b);
    case Kind::Constant:
    case Kind::Variable: break;
  }
  broken("only an operation combines sizes");
}

std::strong_ordering compare(const SizeAtom& a, const SizeAtom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  const auto head = [](const SizeAtom& atom) {
    return std::tie(atom.kind, atom.variable.number, atom.variable.low, atom.variable.high, atom.variable.typical);
  };
  if (const auto order = head(a) <=> head(b); order != 0) return order;
  const auto order = compare(a.first, b.first);
  return order != 0 ? order : compare(a.second, b.second);
}

std::strong_ordering compare(const Size& a, const Size& b) {
  if (a.terms_ == b.terms_) return a.constant_ <=> b.constant_;
  if (a.is_fixed() || b.is_fixed()) return b.is_fixed() <=> a.is_fixed();
  const auto order =
      std::lexicographical_compare_three_way(a.terms_->sum.begin(), a.terms_->sum.end(), b.terms_->sum.begin(),
                                             b.terms_->sum.end(), [](const SizeTerm& x, const SizeTerm& y) {
                                               const auto atoms = compare_products(x.atoms, y.atoms);
                                               return atoms != 0 ? atoms : x.factor <=> y.factor;
                                             });
  return order != 0 ? order : a.constant_ <=> b.constant_;
}

std::optional<SizeSum> normalized(SizeSum sum) {
  std::ranges::sort(sum, [](const SizeTerm& a, const SizeTerm& b) { return compare_products(a.atoms, b.atoms) < 0; });
  SizeSum merged;
  for (SizeTerm& term : sum) {
    if (merged.empty() || compare_products(merged.back().atoms, term.atoms) != 0) {
      merged.push_back(std::move(term));
    } else if (__builtin_add_overflow(merged.back().factor, term.factor, &merged.back().factor)) {
      return std::nullopt;
    }
  }
  std::erase_if(merged, [](const SizeTerm& term) { return term.factor == 0; });
  return merged;
}

SizeSum SizeAlgebra::sum_of(const Size& size) {
  SizeSum sum = size.is_fixed() ? SizeSum() : size.terms_->sum;
  if (size.constant_ != 0) sum.insert(sum.begin(), {{}, size.constant_});
  return sum;
}

Size SizeAlgebra::size_of(SizeSum sum) {
  std::optional<SizeSum> terms = normalized(std::move(sum));
  if (!terms) overflow();
  if (terms->size() > kMostTerms) throw UserError("a size's formula is too long", UserError::Kind::Unsupported);
  Size size;
  if (!terms->empty() && terms->front().atoms.empty()) {
    size.constant_ = terms->front().factor;
    terms->erase(terms->begin());
  }
  const SizeRange range = range_of(*terms);
  if (range.low == range.high) return size + range.low;
  size.terms_ = std::make_shared<const Size::Terms>(Size::Terms{*std::move(terms), range});
  return size;
}

Size Size::of(const SizeVariable& variable) {
  return size_of_atom({.variable = variable, .range = {variable.low, variable.high}});
}

int64_t Size::fixed() const {
  if (is_fixed()) return constant_;
  throw UserError(fmt::format("a size that varies, {}, where it must be fixed", text()), UserError::Kind::Unsupported);
}

int64_t Size::low() const { return is_fixed() ? constant_ : saturated_sum(constant_, terms_->range.low); }

int64_t Size::high() const { return is_fixed() ? constant_ : saturated_sum(constant_, terms_->range.high); }

int64_t Size::typical() const {
  return evaluate(*this, [](const SizeVariable& variable) { return variable.typical; });
}

int64_t Size::at(std::span<const int64_t> values) const {
  return evaluate(*this, [&](const SizeVariable& variable) {
    check(variable.number < std::ssize(values), "each size variable has a value");
    return values[variable.number];
  });
}

std::vector<std::pair<Size, int64_t>> Size::products() const {
  std::vector<std::pair<Size, int64_t>> found;
  if (is_fixed()) return found;
  for (const SizeTerm& term : terms_->sum) found.emplace_back(SizeAlgebra::size_of({{term.atoms, 1}}), term.factor);
  return found;
}

Size operator+(const Size& a, const Size& b) {
  if (a.is_fixed() || b.is_fixed()) {
    Size sum = a.is_fixed() ? b : a;
    if (__builtin_add_overflow(a.constant_, b.constant_, &sum.constant_)) overflow();
    return sum;
  }
  SizeSum sum = SizeAlgebra::sum_of(a);
  std::ranges::move(SizeAlgebra::sum_of(b), std::back_inserter(sum));
  return SizeAlgebra::size_of(std::move(sum));
}

Size operator*(const Size& a, const Size& b) {
  int64_t factor = 0;
  if (a.is_fixed() && b.is_fixed()) {
    if (__builtin_mul_overflow(a.constant_, b.constant_, &factor)) overflow();
    return factor;
  }
  if (a == 1 || b == 1) return a == 1 ? b : a;
  SizeSum sum;
  for (const SizeTerm& x : SizeAlgebra::sum_of(a)) {
    for (const SizeTerm& y : SizeAlgebra::sum_of(b)) {
      if (__builtin_mul_overflow(x.factor, y.factor, &factor)) overflow();
      sum.push_back({{}, factor});
      std::ranges::merge(x.atoms, y.atoms, std::back_inserter(sum.back().atoms), atom_before);
    }
  }
  return SizeAlgebra::size_of(std::move(sum));
}

Size floor_div(const Size& a, const Size& b) {
  if (b.high() < 1) return 0;
  if (b.is_fixed()) {
    if (a.is_fixed()) return floor_div(a.fixed(), b.fixed());
    return b == 1 ? a : divided_by_constant(a, b.fixed());
  }
  if (std::optional<Size> quotient = b.low() > 0 ? exact_quotient(a, b) : std::nullopt) return *std::move(quotient);
  const int64_t least = std::max<int64_t>(b.low(), 1);
  SizeRange range{std::min(floor_div(a.low(), least), floor_div(a.low(), b.high())),
                  std::max(floor_div(a.high(), least), floor_div(a.high(), b.high()))};
  if (b.low() < 1) range = {std::min<int64_t>(range.low, 0), std::max<int64_t>(range.high, 0)};
  return size_of_atom({Kind::Divide, {}, a, b, range});
}

Size ceil_div(const Size& a, const Size& b) {
  if (a.is_fixed() && b.is_fixed()) return b.fixed() > 0 ? ceil_div(a.fixed(), b.fixed()) : 0;
  if (std::optional<Size> quotient = !b.is_fixed() && b.low() > 0 ? exact_quotient(a, b) : std::nullopt) {
    return *std::move(quotient);
  }
  return floor_div(a + b - 1, b);
}

Size round_up(const Size& a, const Size& b) { return ceil_div(a, b) * b; }

Size remainder(const Size& a, const Size& b) { return a - floor_div(a, b) * b; }

Size min(const Size& a, const Size& b) { return extreme(Kind::Min, a, b); }

Size max(const Size& a, const Size& b) { return extreme(Kind::Max, a, b); }

Size less(const Size& a, const Size& b) {
  if (a.high() < b.low() || a.low() >= b.high()) return a.high() < b.low() ? 1 : 0;
  return min(max(b - a, 0), 1);
}

Size at_most(const Size& a, const Size& b) {
  if (a.high() <= b.low() || a.low() > b.high()) return a.high() <= b.low() ? 1 : 0;
  return min(max(b - a + 1, 0), 1);
}

Size equal(const Size& a, const Size& b) { return at_most(a, b) * at_most(b, a); }

Size select(const Size& condition, const Size& a, const Size& b) {
  if (condition.is_fixed()) return condition == 0 ? b : a;
  return b + condition * (a - b);
}

}  // namespace tilesmith
