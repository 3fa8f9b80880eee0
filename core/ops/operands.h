// Checks on a node's inputs that several families of operators make.
#pragma once

#include "ops/operator.h"

namespace tilesmith {

void require_same_type(const std::vector<Array>& arrays);
void require_rank(const Array& array, int lowest, int highest, std::string_view what);
void require_shape(const Array& array, const Shape& shape, std::string_view what);
void require_broadcast(const Array& array, const Shape& shape, std::string_view what);  // without enlarging `shape`

const Array& number_input(const OpContext& op, int position);  // of any type but bool
const Array& index_input(const OpContext& op, int position);   // int32 or int64
Array scalar_input(OpContext& op, int position);               // of one element; the result has rank 0
int64_t known_integer(OpContext& op, int position);            // of one element, which must be known now

// The value of a float32 constant of one element.
std::optional<float> known_real(const OpContext& op, const Array& array);

// first, first + 1, ..., end - 1.
std::vector<int> axis_range(int first, int end);

}  // namespace tilesmith
