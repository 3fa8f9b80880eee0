// Convolutions and matrix products of 8-bit integers. Each is an exact int32 sum, which is then scaled.
#include "graph/quantization.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/products.h"
#include "ops/quantized_operands.h"

namespace tilesmith {
namespace {

using enum Granularity;

Array integer_convolution(OpContext& op, const QuantizedArray& image, const QuantizedArray& weights) {
  const Array source = centred(op, image.values, image.zero_point);
  return convolved(op, source, centred(op, weights.values, weights.zero_point));
}

const Array& bias_input(const OpContext& op, int position, DType dtype) {
  const Array& bias = op.input(position);
  if (bias.dtype != dtype) fail("the bias must hold {}, not {}", to_string(dtype), to_string(bias.dtype));
  return bias;
}

Array with_bias(OpContext& op, const Array& product, int position) {
  if (!op.has_input(position)) return product;
  const Array& bias = bias_input(op, position, product.dtype);
  require_broadcast(op, bias, product.shape, "the bias");
  return op.map("bias", {product, bias}, [](const formula::Elements& e) { return e[0] + e[1]; });
}

void conv_integer(OpContext& op) {
  const QuantizedArray image = quantized_input(op, {0, {}, 2}, Tensor);
  op.set_output(integer_convolution(op, image, quantized_input(op, {1, {}, 3}, Filter)));
}

void qlinear_conv(OpContext& op) {
  QuantizedArray image = quantized_input(op, {0, 1, 2}, Tensor);
  require_rank(image.values, 3, kMaxRank, "the input");
  if (op.flag("channels_last")) image.values = with_channels_second(op, image.values);
  const QuantizedArray weights = quantized_input(op, {3, 4, 5}, Filter);
  Array sums = integer_convolution(op, image, weights);
  if (op.has_input(8)) sums = with_filter_bias(op, sums, bias_input(op, 8, DType::Int32));
  Dims by_filter = weights.scale.value().shape;
  if (!by_filter.empty()) by_filter.pop_back();
  const Array scale = op.apply(Op::Mul, {image.scale.value(), op.reshape(weights.scale.value(), by_filter)});
  const Array y = requantized(op, sums, scale, 6, image.values.dtype);
  op.set_output(op.flag("channels_last") ? with_channels_at_end(op, y) : y);
}

void matmul_integer(OpContext& op) {
  const QuantizedArray a = quantized_input(op, {0, {}, 2}, Row);
  op.set_output(integer_product(op, a, quantized_input(op, {1, {}, 3}, Column)));
}

void qlinear_matmul(OpContext& op) {
  const QuantizedArray a = quantized_input(op, {0, 1, 2}, Row);
  const QuantizedArray b = quantized_input(op, {3, 4, 5}, Column);
  const Array sums = integer_product(op, a, b);
  op.set_output(requantized(op, sums, product_scale(op, a, b), 6, a.values.dtype));
}

void qgemm(OpContext& op) {
  require_rank(op.input(0), 2, 2, "A");
  require_rank(op.input(3), 2, 2, "B");
  const QuantizedArray a = quantized_input(op, {0, 1, 2}, Tensor);
  const QuantizedArray b = quantized_input(op, {3, 4, 5}, op.flag("transB") ? Row : Column);
  const Matrices left{centred(op, a.values, a.zero_point), op.flag("transA")};
  const Array sums = matrix_product(op, left, {centred(op, b.values, b.zero_point), op.flag("transB")});
  const Array a_scale = op.apply(Op::Mul, {op.scalar(DType::Float32, op.real("alpha", 1)), a.scale.value()});
  const Array b_scale = op.reshape(b.scale.value(), {b.scale.value().size()});
  const Array scale = op.apply(Op::Mul, {a_scale, b_scale});
  const Array total = with_bias(op, sums, 6);
  op.set_output(op.has_input(7) ? requantized(op, total, scale, 7, a.values.dtype) : rescaled(op, total, scale));
}

void dynamic_quantize_matmul(OpContext& op) {
  const QuantizedArray a = dynamically_quantized(op, op.input(0));
  const QuantizedArray b = quantized_input(op, {1, 2, 3}, Column);
  const Array sums = integer_product(op, a, b);
  op.set_output(with_bias(op, rescaled(op, sums, product_scale(op, a, b)), 4));
}

// It stands for a MatMulInteger whose result is multiplied, so both scales broadcast against that.
void matmul_integer_to_float(OpContext& op) {
  const QuantizedArray a = quantized_input(op, {0, {}, 4}, Row);
  const Array sums = integer_product(op, a, quantized_input(op, {1, {}, 5}, Column));
  const auto scale = [&](int position) {
    const Array& given = op.input(position);
    if (given.dtype != DType::Float32) fail("a scale cannot hold {}", to_string(given.dtype));
    return given.size() == 1 ? op.reshape(given, {}) : given;
  };
  op.set_output(with_bias(op, rescaled(op, sums, op.apply(Op::Mul, {scale(2), scale(3)})), 6));
}

constexpr Operator kOperators[] = {
    {"ConvInteger", 10, conv_integer, "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearConv", 10, qlinear_conv, "auto_pad dilations group kernel_shape pads strides"},
    {"MatMulInteger", 10, matmul_integer},
    {"QLinearMatMul", 10, qlinear_matmul, "", "int8 and uint8, with one scale for the output"},
    {"com.microsoft.QLinearConv", 1, qlinear_conv, "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"com.microsoft.QGemm", 1, qgemm, "alpha transA transB"},
    {"com.microsoft.DynamicQuantizeMatMul", 1, dynamic_quantize_matmul},
    {"com.microsoft.MatMulIntegerToFloat", 1, matmul_integer_to_float},
};

}  // namespace

std::span<const Operator> quantized_product_operators() { return kOperators; }

}  // namespace tilesmith
