#include "ops/data_operands.h"

#include "graph/size_values.h"
#include "ops/casts.h"

namespace tilesmith {

std::vector<SizeOperand> size_operands(OpContext& op, int position) {
  std::vector<SizeOperand> operands;
  if (!op.input_is_data(position)) {
    for (const Size& size : op.input_sizes(position)) operands.push_back({size});
    return operands;
  }
  const Array& input = op.input(position);
  if (is_float(input.dtype)) fail("input {} must hold integers", position + 1);
  const int64_t count = input.size().fixed();
  if (count > kMostSizeValues) fail("input {} has {} elements, too many for a setting", position + 1, count);
  const Array list = op.reshape(cast_array(op, input, DType::Int64), {count});
  for (int64_t i = 0; i < count; ++i) {
    const Array value = op.reshape(op.slice(list, 0, i, 1), {});
    operands.push_back({find_size_value(op, op.definition(value), 0), value});
  }
  return operands;
}

Size size_from(OpContext& op, const Expr& value, const DataRange& range) {
  return ControlBuilder(op).read_size(op.compute("size", {}, [&](Stage&, const Indices&) { return value; }), range);
}

Dims sizes_from(OpContext& op, int position, const DataRange& range) {
  Dims sizes;
  for (const SizeOperand& operand : size_operands(op, position)) {
    sizes.push_back(operand.known ? *operand.known : size_from(op, operand.element(), range));
  }
  return sizes;
}

}  // namespace tilesmith
