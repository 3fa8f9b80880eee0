// The normal form of a Size, for the files that implement it.
#pragma once

#include <optional>

#include "base/size.h"

namespace tilesmith {

struct SizeRange {
  int64_t low = 0;
  int64_t high = 0;
};

// A variable, or an operation that a sum of products cannot express.
struct SizeAtom {
  SizeStep::Kind kind = SizeStep::Kind::Variable;
  SizeVariable variable;
  Size first, second;
  SizeRange range;
};

using SizeAtoms = std::vector<std::shared_ptr<const SizeAtom>>;

struct SizeTerm {
  SizeAtoms atoms;  // sorted; none in a constant term
  int64_t factor = 0;
};

using SizeSum = std::vector<SizeTerm>;

struct Size::Terms {
  SizeSum sum;      // sorted, with no constant term and no factor of 0
  SizeRange range;  // of that sum
};

struct SizeAlgebra {
  // With the constant as a term.
  static SizeSum sum_of(const Size& size);
  // Without it.
  static const SizeSum& varying_terms(const Size& size) { return size.terms_->sum; }
  static Size size_of(SizeSum sum);
};

std::strong_ordering compare(const SizeAtom& a, const SizeAtom& b);

// Sorts, and adds like terms. Gives nothing on overflow.
std::optional<SizeSum> normalized(SizeSum sum);

// An interval that holds every value of a normalised sum.
SizeRange range_of(const SizeSum& sum);

}  // namespace tilesmith
