// Answers questions about conditions on sizes by searching their variables' ranges, where a formula's own bounds
// cannot. The search halves the ranges and drops each part in which a condition must fail. It counts its steps, so a
// model imports alike on any machine.
#pragma once

#include <optional>
#include <vector>

#include "base/size.h"

namespace tilesmith {

// Sizes that meet every condition, near `preferred`, which has a value in range for each of the model's variables.
// Nothing if there are none, or if they are too rare to find.
std::optional<SizeValues> find_sizes(const std::vector<Size>& conditions, SizeValues preferred);

// Whether `condition` is proved to hold wherever all the facts do. Some sizes meet those.
bool follows(const Size& condition, const std::vector<Size>& facts);

// The values of a condition's only variable at which it differs from the value before, in ascending order. Nothing if
// there are more than `most`, or if it does not have exactly one variable.
std::optional<std::vector<int64_t>> turning_points(const Size& condition, size_t most);

}  // namespace tilesmith
