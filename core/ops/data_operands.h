// Inputs that decide a shape, where data may give some of their elements.
#pragma once

#include <optional>
#include <vector>

#include "graph/control_builder.h"
#include "ops/operator.h"

namespace tilesmith {

struct SizeOperand {
  std::optional<Size> known;  // unless data gives it
  Array value;                // an Int64 scalar, if data gives any element of the input

  Expr element() const { return known ? size_value(*known) : value.at({}); }
};

// One for each element of an input of integers.
std::vector<SizeOperand> size_operands(OpContext& op, int position);

// The size that an Int64 expression of scalars comes to in each run.
Size size_from(OpContext& op, const Expr& value, const DataRange& range);

// As OpContext::input_sizes, but data may give any of them, within the range.
Dims sizes_from(OpContext& op, int position, const DataRange& range = {});

}  // namespace tilesmith
