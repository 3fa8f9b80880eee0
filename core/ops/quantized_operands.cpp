#include "ops/quantized_operands.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "graph/quantization.h"
#include "ops/borders.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/products.h"

namespace tilesmith {
namespace {

void require_bytes(const Array& array, int position) {
  if (array.dtype != DType::Int8 && array.dtype != DType::UInt8) {
    fail("input {} must hold int8 or uint8, not {}", position + 1, to_string(array.dtype));
  }
}

// A scale or a zero point, shaped to broadcast against `values`.
Array parameter(OpContext& op, int position, std::string_view what, const Array& values, Granularity granularity) {
  const Array& array = op.input(position);
  if (array.size() == 1) return op.reshape(array, {});
  if (granularity == Granularity::Tensor || values.rank() < 2) {
    fail("the {} at input {} must hold one value, not {}", what, position + 1, array.size());
  }
  const int axis = granularity == Granularity::Filter ? 0 : values.rank() - (granularity == Granularity::Row ? 2 : 1);
  Dims shape(values.rank() - axis, 1);
  shape[0] = values.shape[axis];
  if (array.rank() == 1 && op.unify(array.shape[0], shape[0])) return op.reshape(array, std::move(shape));
  bool fits = granularity != Granularity::Filter && array.rank() >= 2 && array.rank() <= values.rank();
  const int summed = granularity == Granularity::Row ? 1 : 2;  // from the end
  for (int d = 1; fits && d <= array.rank(); ++d) {
    const Size& size = array.shape[array.rank() - d];
    fits = size == 1 || (d != summed && op.unify(size, values.shape[values.rank() - d]));
  }
  if (!fits) {
    fail("the {} at input {} has the shape {}, which does not fit values of shape {}", what, position + 1,
         dims_text(array.shape), dims_text(values.shape));
  }
  return array;
}

Array scale_input(OpContext& op, int position, const Array& values, Granularity granularity) {
  const DType dtype = op.input(position).dtype;
  if (dtype != DType::Float32) fail("the scale at input {} must hold floats, not {}", position + 1, to_string(dtype));
  return parameter(op, position, "scale", values, granularity);
}

Array with_output_zero_point(OpContext& op, const Array& x, const Array& scale, int position, DType dtype) {
  if (!op.has_input(position)) return quantized(op, x, scale, std::nullopt, dtype);
  const Array zero_point = parameter(op, position, "zero point", x, Granularity::Tensor);
  if (is_storage_float(zero_point.dtype)) unsupported("an output of type {}", to_string(zero_point.dtype));
  require_bytes(zero_point, position);
  return quantized(op, x, scale, zero_point, zero_point.dtype);
}

// `x` with `axis` split into blocks, of which the last is filled up with zeros.
Array in_blocks(OpContext& op, const Array& x, int axis, int64_t block) {
  Dims shape = x.shape;
  shape[axis] = ceil_div(shape[axis], block);
  const Array whole = lengthened(op, x, axis, shape[axis] * block);
  shape.insert(shape.begin() + axis + 1, block);
  return op.reshape(whole, shape);
}

}  // namespace

QuantizedArray quantized_input(OpContext& op, const QuantizedInputs& inputs, Granularity granularity) {
  QuantizedArray result{op.input(inputs.values)};
  if (is_storage_float(result.values.dtype)) unsupported("an input of type {}", to_string(result.values.dtype));
  require_bytes(result.values, inputs.values);
  if (inputs.scale) result.scale = scale_input(op, *inputs.scale, result.values, granularity);
  if (!op.has_input(inputs.zero_point)) return result;
  const DType dtype = op.input(inputs.zero_point).dtype;
  if (dtype != result.values.dtype) {
    fail("the zero point at input {} holds {}, but its values hold {}", inputs.zero_point + 1, to_string(dtype),
         to_string(result.values.dtype));
  }
  result.zero_point = parameter(op, inputs.zero_point, "zero point", result.values, granularity);
  return result;
}

Array dequantized_input(OpContext& op, int position) {
  const QuantizedArray x = quantized_input(op, {position, position + 1, position + 2}, Granularity::Tensor);
  return dequantized(op, x.values, x.scale.value(), x.zero_point);
}

Array quantized_output(OpContext& op, const Array& x, int position, DType dtype) {
  return with_output_zero_point(op, x, scale_input(op, position, x, Granularity::Tensor), position + 1, dtype);
}

Array requantized(OpContext& op, const Array& x, const Array& scale, int position, DType dtype, const Size& count) {
  using namespace formula;
  const Array factor =
      op.map("scale", {scale, scale_input(op, position, x, Granularity::Tensor)},
             [&](const Elements& e) { return e[0] / (count == 1 ? e[1] : e[1] * size_as(DType::Float32, count)); });
  const Array steps = rescaled(op, x, factor);
  return with_output_zero_point(op, steps, op.scalar(DType::Float32, 1), position + 1, dtype);
}

Array block_by_block(OpContext& op, const QuantizedArray& x, int axis, int64_t block, const Conversion& convert) {
  const Size& length = x.values.shape[axis];
  const Array values = in_blocks(op, x.values, axis, std::min(block, std::max<int64_t>(length.high(), 1)));
  Dims shape = values.shape;
  shape[axis + 1] = 1;
  const Array scale = op.reshape(x.scale.value(), shape);
  const bool has_blocks = x.zero_point && x.zero_point->rank() > 0;
  const Array result = convert(values, scale, has_blocks ? op.reshape(*x.zero_point, shape) : x.zero_point);
  Dims whole = x.values.shape;
  whole[axis] = values.shape[axis] * values.shape[axis + 1];
  return op.slice(op.reshape(result, whole), axis, 0, length);
}

Array with_channels_second(OpContext& op, const Array& image) {
  std::vector<int> order = axis_range(0, image.rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return op.transpose(image, order);
}

Array with_channels_at_end(OpContext& op, const Array& image) {
  std::vector<int> order = axis_range(0, image.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return op.transpose(image, order);
}

QuantizedArray dynamically_quantized(OpContext& op, const Array& x) {
  using namespace formula;
  if (x.dtype != DType::Float32) fail("the input must hold float32, not {}", to_string(x.dtype));
  const auto end = [&](const char* name, Op reducer) {
    const auto with_zero = [&](const Expr& found) { return compute(reducer, {like(found, 0), found}); };
    return op.reshape(op.reduce(name, x, axis_range(0, x.rank()), reducer, {}, with_zero), {});
  };
  const Array low = end("min", Op::Min);
  const Array scale = op.map("scale", {low, end("max", Op::Max)}, [](const Elements& e) {
    return select(equal(e[0], e[1]), like(e[0], 1), (e[1] - e[0]) / 255);
  });
  const Array zero_point = op.map("zero_point", {low, scale}, [](const Elements& e) {
    return quantize(DType::UInt8, -e[0] / e[1], like(e[0], 0));
  });
  return {quantized(op, x, scale, zero_point, DType::UInt8), scale, zero_point};
}

Array integer_product(OpContext& op, const QuantizedArray& a, const QuantizedArray& b) {
  // A vector gets its second dimension while it is narrow, so that the product reads the centred values directly.
  const auto operand = [&](const QuantizedArray& x, const Dims& as_matrix) {
    return centred(op, x.values.rank() == 1 ? op.reshape(x.values, as_matrix) : x.values, x.zero_point);
  };
  const Array left = operand(a, {1, a.values.size()});
  const Array sums = matmul_product(op, left, operand(b, {b.values.size(), 1}));
  Dims shape = sums.shape;
  if (a.values.rank() == 1) shape.erase(shape.end() - 2);
  if (b.values.rank() == 1) shape.pop_back();
  return op.reshape(sums, std::move(shape));
}

Array rescaled(OpContext& op, const Array& sums, const Array& scale) {
  require_broadcast(op, scale, sums.shape, "a scale");
  return op.map("rescale", {sums, scale}, [](const formula::Elements& e) { return cast(DType::Float32, e[0]) * e[1]; });
}

Array product_scale(OpContext& op, const QuantizedArray& a, const QuantizedArray& b) {
  // Beside a vector, a scale loses the dimension that the product does.
  const auto without = [&](const Array& scale, int from_end) {
    Dims shape = scale.shape;
    if (scale.rank() >= from_end) shape.erase(shape.end() - from_end);
    return op.reshape(scale, std::move(shape));
  };
  return op.apply(Op::Mul, {b.values.rank() == 1 ? without(a.scale.value(), 1) : a.scale.value(),
                            a.values.rank() == 1 ? without(b.scale.value(), 2) : b.scale.value()});
}

}  // namespace tilesmith
