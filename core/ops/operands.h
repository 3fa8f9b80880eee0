// Checks on a node's inputs that several families of operators make.
#pragma once

#include "ops/operator.h"

namespace tilesmith {

void require_same_type(const std::vector<Array>& arrays);
void require_rank(const Array& array, int lowest, int highest, std::string_view what);
// Where sizes vary, these two become requirements of each run.
void require_shape(FlowBuilder& builder, const Array& array, const Dims& shape, std::string_view what);
// Without enlarging `shape`.
void require_broadcast(FlowBuilder& builder, const Array& array, const Dims& shape, std::string_view what);
// That `parts` are sizes which add up to `total`. `refusal` is the message if they never do.
void require_parts(FlowBuilder& builder, const Dims& parts, const Size& total,
                   const std::function<std::string()>& refusal);

const Array& number_input(const OpContext& op, int position);  // of any type but bool
const Array& index_input(const OpContext& op, int position);   // int32 or int64
Array scalar_input(OpContext& op, int position);               // of one element; the result has rank 0
int64_t known_integer(OpContext& op, int position);            // of one element, which must be known now
Size known_size(OpContext& op, int position);                  // likewise, or a formula of the sizes that vary

// The value of a float32 constant of one element.
std::optional<float> known_real(const OpContext& op, const Array& array);

// first, first + 1, ..., end - 1.
std::vector<int> axis_range(int first, int end);

}  // namespace tilesmith
