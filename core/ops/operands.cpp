#include "ops/operands.h"

#include <fmt/ranges.h>

namespace tilesmith {

void require_same_type(const std::vector<Array>& arrays) {
  for (const Array& array : arrays) {
    if (array.dtype != arrays[0].dtype) {
      fail("the inputs' types differ: {} and {}", to_string(arrays[0].dtype), to_string(array.dtype));
    }
  }
}

void require_rank(const Array& array, int lowest, int highest, std::string_view what) {
  if (array.rank() < lowest || array.rank() > highest) fail("{} cannot have rank {}", what, array.rank());
}

void require_shape(FlowBuilder& builder, const Array& array, const Dims& shape, std::string_view what) {
  if (!builder.unify_shapes(array.shape, shape)) {
    fail("the shape of {} is {}, not {}", what, dims_text(array.shape), dims_text(shape));
  }
}

void require_broadcast(FlowBuilder& builder, const Array& array, const Dims& shape, std::string_view what) {
  if (!builder.unify_shapes(builder.broadcast_shapes(array.shape, shape), shape)) {
    fail("the shape of {} is {}, which does not broadcast to {}", what, dims_text(array.shape), dims_text(shape));
  }
}

void require_parts(FlowBuilder& builder, const Dims& parts, const Size& total,
                   const std::function<std::string()>& refusal) {
  const auto need = [&] { return fmt::format("needs [{}] to split {}", fmt::join(parts, ", "), total); };
  Size sum;
  for (const Size& part : parts) {
    builder.require(at_most(0, part), need, refusal);
    builder.require(at_most(part, total), need, refusal);
    sum += part;
  }
  builder.require(equal(sum, total), need, refusal);
}

const Array& number_input(const OpContext& op, int position) {
  const Array& array = op.input(position);
  if (array.dtype == DType::Bool) fail("input {} must hold numbers, not bool", position + 1);
  return array;
}

const Array& index_input(const OpContext& op, int position) {
  const Array& array = op.input(position);
  if (array.dtype != DType::Int32 && array.dtype != DType::Int64) {
    fail("input {} must hold int32 or int64, not {}", position + 1, to_string(array.dtype));
  }
  return array;
}

Array scalar_input(OpContext& op, int position) {
  const Array& array = op.input(position);
  if (!op.unify(array.size(), 1)) fail("input {} must hold one value, not {}", position + 1, array.size());
  return op.reshape(array, {});
}

int64_t known_integer(OpContext& op, int position) {
  scalar_input(op, position);
  return op.input_integers(position).front();
}

Size known_size(OpContext& op, int position) {
  scalar_input(op, position);
  return op.input_sizes(position).front();
}

std::optional<float> known_real(const OpContext& op, const Array& array) {
  if (array.dtype != DType::Float32 || array.size() != 1) return std::nullopt;
  const std::optional<TensorData> value = op.known(array);
  return value ? std::optional(value->values<float>()[0]) : std::nullopt;
}

std::vector<int> axis_range(int first, int end) {
  std::vector<int> axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace tilesmith
