// NonZero, Compress, Unique and NonMaxSuppression on values that only a run knows. Each calls a routine of the runtime,
// whose count becomes a size.
#pragma once

#include "ops/operator.h"

namespace tilesmith {

// Of the elements that are not 0, in row-major order.
Array nonzero_positions_in_run(OpContext& op, const Array& x);

// Of the distinct slices along an axis.
struct DistinctSlices {
  Array firsts;   // where each first occurs
  Array inverse;  // for each slice, its place among those
  Array counts;
};
DistinctSlices distinct_slices_in_run(OpContext& op, const Array& x, int axis, bool sorted);

// The output of a NonMaxSuppression node whose boxes and scores have been checked.
Array kept_boxes_in_run(OpContext& op);

}  // namespace tilesmith
