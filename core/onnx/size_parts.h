// Parts of the sizes that a model's variables range over, and how a condition splits one.
#pragma once

#include <optional>
#include <vector>

#include "base/size.h"

namespace tilesmith {

struct SizePart {
  std::vector<SizeVariable> variables;  // all of the model's, with this part's ranges
  std::vector<Size> assumed = {};       // conditions on those

  // The same formula in this part's variables.
  Size own(const Size& size) const;
  // Sizes in it, near the typical ones, that also meet the `required` conditions.
  std::optional<SizeValues> example(const std::vector<SizeCheck>& required = {}) const;
  // About how many sizes it holds.
  double width() const;
  // The condition, in the variables of `whole`, that its sizes meet and no others there do.
  Size when(const SizePart& whole) const;
};

// Into parts that each hold some size, and that are nearer to deciding the condition. Narrower ranges are preferred to
// assumptions, since formulas simplify by them.
std::vector<SizePart> split(const SizePart& part, const Size& condition);

}  // namespace tilesmith
