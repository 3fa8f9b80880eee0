#include "ops/operands.h"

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

void require_shape(const Array& array, const Shape& shape, std::string_view what) {
  if (array.shape != shape) fail("the shape of {} is {}, not {}", what, shape_text(array.shape), shape_text(shape));
}

void require_broadcast(const Array& array, const Shape& shape, std::string_view what) {
  if (broadcast_shapes(array.shape, shape) != shape) {
    fail("the shape of {} is {}, which does not broadcast to {}", what, shape_text(array.shape), shape_text(shape));
  }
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
  if (array.size() != 1) fail("input {} must hold one value, not {}", position + 1, array.size());
  return op.reshape(array, {});
}

int64_t known_integer(OpContext& op, int position) {
  scalar_input(op, position);
  return op.input_integers(position).front();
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
