// The integers, scales and zero points among a node's inputs, checked and shaped for graph/quantization.h.
#pragma once

#include <functional>
#include <optional>

#include "ops/operator.h"

namespace tilesmith {

// Integers that stand for (values - zero_point) * scale. The other two broadcast against the values.
struct QuantizedArray {
  Array values;
  std::optional<Array> scale;  // absent where only the integers count, as in MatMulInteger
  std::optional<Array> zero_point;
};

// The positions of the three among a node's inputs. A zero point may always be left out.
struct QuantizedInputs {
  int values = 0;
  std::optional<int> scale;
  int zero_point = 0;
};

// What may have a scale and a zero point of its own.
enum class Granularity {
  Tensor,
  Filter,  // the first dimension
  Row,     // of a matrix or a batch of them
  Column,
};

// The values are int8 or uint8.
QuantizedArray quantized_input(OpContext& op, const QuantizedInputs& inputs, Granularity granularity);

// A tensor with one scale and one zero point, which are the next two inputs, as float32.
Array dequantized_input(OpContext& op, int position);

// `x` by the scale at `position` and the zero point after it. Without that, the type is `dtype`.
Array quantized_output(OpContext& op, const Array& x, int position, DType dtype);

// The same for the value x * scale / count. As in ONNX's reference and in ONNX Runtime, the scales become one factor
// first.
Array requantized(OpContext& op, const Array& x, const Array& scale, int position, DType dtype, const Size& count = 1);

// Calls `convert` on a view of x.values that has `axis` split into blocks and positions, and joins the two again. The
// scale has an entry for each block. So has the zero point, unless it is a scalar.
using Conversion = std::function<Array(const Array& x, const Array& scale, const std::optional<Array>& zero_point)>;
Array block_by_block(OpContext& op, const QuantizedArray& x, int axis, int64_t block, const Conversion& convert);

// Between an image whose channels are its last dimension and one in ONNX's order.
Array with_channels_second(OpContext& op, const Array& image);
Array with_channels_at_end(OpContext& op, const Array& image);

// As DynamicQuantizeLinear: uint8, with a scale and a zero point that make its range that of `x` and 0.
QuantizedArray dynamically_quantized(OpContext& op, const Array& x);

// The exact int32 matmul of the values less their zero points.
Array integer_product(OpContext& op, const QuantizedArray& a, const QuantizedArray& b);

// The product of the two scales, which broadcasts against that.
Array product_scale(OpContext& op, const QuantizedArray& a, const QuantizedArray& b);

// float32(sums) * scale
Array rescaled(OpContext& op, const Array& sums, const Array& scale);

}  // namespace tilesmith
