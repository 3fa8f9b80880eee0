// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include <optional>

#include "graph/quantization.h"
#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/quantized_operands.h"

namespace tilesmith {
namespace {

using formula::Elements;

// Calls `convert` with the node's scale and zero point, shaped to broadcast against a view of `x`.
Array converted(OpContext& op, const Array& x, const Array& scale, const Conversion& convert) {
  const std::optional<Array> zero_point = op.has_input(2) ? std::optional(op.input(2)) : std::nullopt;
  if (zero_point && (zero_point->size() != 1 || scale.size() != 1) &&
      !op.unify_shapes(zero_point->shape, scale.shape)) {
    fail("the zero point has the shape {}, but the scale {}", dims_text(zero_point->shape), dims_text(scale.shape));
  }
  const auto with_parameters_as = [&](const Dims& shape) {
    const Array shaped = op.reshape(scale, shape);
    return convert(x, shaped, zero_point ? std::optional(op.reshape(*zero_point, shape)) : std::nullopt);
  };
  const int64_t block = op.integer("block_size", 0);
  if (block < 0) fail("the block size is {}", block);
  if (scale.size() == 1 && (block == 0 ? scale.rank() <= 1 : scale.rank() == 0)) return with_parameters_as({});
  const int axis = resolve_axis(op.integer("axis", 1), x.rank());
  const Size& length = x.shape[axis];
  if (block == 0) {
    if (!op.unify_shapes(scale.shape, {length})) {
      fail("a scale of shape {} does not fit axis {} of {}", dims_text(scale.shape), axis, dims_text(x.shape));
    }
    Dims shape(x.rank() - axis, 1);
    shape[0] = length;
    return with_parameters_as(shape);
  }
  Dims shape = x.shape;
  shape[axis] = floor_div(length - 1, block) + 1;
  if (!op.unify_shapes(scale.shape, shape)) {
    fail("a scale of shape {} does not fit blocks of {} along axis {} of {}", dims_text(scale.shape), block, axis,
         dims_text(x.shape));
  }
  return block_by_block(op, {x, scale, zero_point}, axis, block, convert);
}

bool is_quantized_type(DType dtype) {
  return is_integer(dtype) ? byte_size(dtype) <= 2 : is_float(dtype) && byte_size(dtype) == 1;
}

// Float32, which is how float16 and bfloat16 arrive too, or int32.
Array real_input(OpContext& op, int position) {
  const Array& array = op.input(position);
  if (array.dtype != DType::Float32 && array.dtype != DType::Int32) {
    fail("the {} cannot hold {}", position == 0 ? "input" : "scale", to_string(array.dtype));
  }
  return cast_array(op, array, DType::Float32);
}

DType quantized_type(OpContext& op) {
  const int64_t named = op.integer("output_dtype", 0);
  const DType dtype = named != 0 ? op.dtype_of(named) : op.has_input(2) ? op.input(2).dtype : DType::UInt8;
  if (op.has_input(2) && op.input(2).dtype != dtype) {
    fail("the zero point holds {}, but output_dtype is {}", to_string(op.input(2).dtype), to_string(dtype));
  }
  if (!is_quantized_type(dtype)) fail("nothing is quantised to {}", to_string(dtype));
  return dtype;
}

Array quantized_to_any(OpContext& op, const Array& x, const Array& scale, const std::optional<Array>& zero_point,
                       DType dtype) {
  if (can_quantize_to(dtype)) return quantized(op, x, scale, zero_point, dtype);
  if (is_integer(dtype)) {
    const Array bytes = quantized(op, x, scale, zero_point, computed_in(dtype));
    const double count = 1 << traits_of(dtype).bits;
    const double lowest = is_signed_integer(dtype) ? -count / 2 : 0;
    return op.map("cast", {bytes},
                  [&](const Elements& e) { return cast(dtype, formula::clamped(e[0], lowest, lowest + count - 1)); });
  }
  Array real = op.apply(Op::Div, {x, scale});
  if (zero_point) real = op.apply(Op::Add, {real, cast_array(op, *zero_point, DType::Float32)});
  return op.flag("saturate", true) ? saturating_cast(op, real, dtype) : cast_array(op, real, dtype);
}

// x / scale as `precision` has it. A double becomes a whole number first, since float32 could turn it into a tie.
Array quotient_in(OpContext& op, DType precision, const Array& x, const Array& scale, bool whole) {
  return op.map("div", {x, scale}, [&](const Elements& e) {
    const auto rounded = [&](const Expr& value) { return cast(computed_in(precision), cast(precision, value)); };
    const Expr quotient = rounded(rounded(e[0]) / rounded(e[1]));
    return cast(DType::Float32, whole ? compute(Op::Round, {quotient}) : quotient);
  });
}

void quantize_linear(OpContext& op) {
  const DType dtype = quantized_type(op);
  const DType precision = op.integer("precision", 0) == 0 ? DType::Float32 : op.dtype_of(op.integer("precision"));
  if (!is_float(precision)) fail("the precision cannot be {}", to_string(precision));
  const Array input = real_input(op, 0);
  op.set_output(converted(op, input, real_input(op, 1), [&](const Array& x, const Array& scale, const auto& zero) {
    if (precision == DType::Float32) return quantized_to_any(op, x, scale, zero, dtype);
    const Array quotient = quotient_in(op, precision, x, scale, is_integer(dtype));
    return quantized_to_any(op, quotient, op.scalar(DType::Float32, 1), zero, dtype);
  }));
}

void dequantize_linear(OpContext& op) {
  const Array& input = op.input(0);
  if (!is_quantized_type(input.dtype) && input.dtype != DType::Int32) {
    fail("the input cannot hold {}", to_string(input.dtype));
  }
  if (op.has_input(2) && op.input(2).dtype != input.dtype) {
    fail("the zero point holds {}, but the input {}", to_string(op.input(2).dtype), to_string(input.dtype));
  }
  if (op.input(1).dtype != DType::Float32) fail("the scale cannot hold {}", to_string(op.input(1).dtype));
  const Array result = converted(op, input, op.input(1), [&](const Array& x, const Array& scale, const auto& zero) {
    return dequantized(op, x, scale, zero);
  });
  const DType dtype = op.integer("output_dtype", 0) == 0 ? DType::Float32 : op.dtype_of(op.integer("output_dtype"));
  if (!is_float(dtype)) fail("output_dtype cannot be {}", to_string(dtype));
  op.set_output(cast_array(op, result, dtype));
}

void dynamic_quantize_linear(OpContext& op) {
  const QuantizedArray result = dynamically_quantized(op, op.input(0));
  op.set_output(0, result.values);
  op.set_output(1, result.scale.value());
  op.set_output(2, result.zero_point.value());
}

constexpr Operator kOperators[] = {
    {"QuantizeLinear", 10, quantize_linear, "axis block_size output_dtype precision saturate"},
    {"DequantizeLinear", 10, dequantize_linear, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
    {"com.microsoft.QuantizeLinear", 1, quantize_linear, "axis"},
    {"com.microsoft.DequantizeLinear", 1, dequantize_linear, "axis"},
};

}  // namespace

std::span<const Operator> quantize_operators() { return kOperators; }

}  // namespace tilesmith
