// One element of a tensor that sizes and constants alone decide, and the scalar operations on such elements.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/builder.h"

namespace tilesmith {

// Thrown where no formula is known to give exactly what a kernel would compute.
struct NoFormula {};

class SizeElement {
 public:
  SizeElement(DType dtype, Scalar constant) : dtype_(dtype), constant_(constant) {}
  // The type must hold each of its values exactly.
  SizeElement(DType dtype, const Size& whole);

  // It must be a whole number.
  Size whole() const;

  // `builder` knows what holds of the sizes.
  static SizeElement apply(const FlowBuilder& builder, Op op, DType dtype, std::span<const SizeElement> operands);

 private:
  // An operation on floats, with a constant if it takes two operands.
  struct Step {
    Op op;
    DType from, to;
    Scalar other = {};
    bool other_is_first = false;
  };

  SizeElement then(const Step& step) const;
  SizeElement rounded(const Step& last) const;
  static std::optional<SizeElement> as_fraction(Op op, DType dtype, std::span<const SizeElement> operands);

  DType dtype_;
  std::optional<Scalar> constant_;
  // Otherwise it is `size_` after these steps. With any, it may be a fraction, near slope_ * size_ + offset_.
  Size size_;
  std::vector<Step> steps_;
  double slope_ = 1;
  double offset_ = 0;
};

}  // namespace tilesmith
