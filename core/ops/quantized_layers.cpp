// The layers between products that ONNX Runtime's quantiser writes with 8-bit inputs and outputs.
#include <algorithm>
#include <string_view>
#include <vector>

#include "graph/quantization.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/quantized_operands.h"

namespace tilesmith {
namespace {

// After the one input, with its scale and zero point.
constexpr int kOutputScale = 3;

template <Op Operation>
void binary(OpContext& op) {
  require_same_type({op.input(0), op.input(3)});
  const Array a = dequantized_input(op, 0);
  op.set_output(quantized_output(op, op.apply(Operation, {a, dequantized_input(op, 3)}), 6, op.input(0).dtype));
}

void unary(OpContext& op, std::string_view name, const Attributes& attributes = {}) {
  const Array y = op.call(name, {dequantized_input(op, 0)}, attributes);
  op.set_output(quantized_output(op, y, kOutputScale, op.input(0).dtype));
}

void sigmoid(OpContext& op) { unary(op, "Sigmoid"); }

void leaky_relu(OpContext& op) { unary(op, "LeakyRelu", {{"alpha", op.real("alpha", 0.01F)}}); }

// Before opset 13 the dimensions from `axis` on count as one.
void softmax(OpContext& op) {
  const Array x = dequantized_input(op, 0);
  const bool flattens = op.integer("opset") < 13;
  const int axis = resolve_axis(op.integer("axis", -1), x.rank());
  Dims shape = x.shape;
  if (flattens) {
    shape.resize(axis);
    shape.push_back(count_of(Dims(x.shape.begin() + axis, x.shape.end())));
  }
  const Array y = op.call("Softmax", {op.reshape(x, shape)}, {{"axis", int64_t{axis}}});
  op.set_output(quantized_output(op, op.reshape(y, x.shape), kOutputScale, op.input(0).dtype));
}

bool hold_the_same(const OpContext& op, int a, int b) {
  if (!op.has_input(a) || !op.has_input(b) || op.input(a).size() != 1 || op.input(b).size() != 1) return false;
  const std::optional<TensorData> first = op.known(op.input(a));
  const std::optional<TensorData> second = op.known(op.input(b));
  return first && second && first->reshaped({}) == second->reshaped({});
}

// The input at `position` by the scale at `output` and the zero point after it.
Array converted_input(OpContext& op, int position, int output) {
  const Array real = dequantized_input(op, position);
  const bool unchanged = hold_the_same(op, position + 1, output) && hold_the_same(op, position + 2, output + 1);
  return unchanged ? op.input(position) : quantized_output(op, real, output, op.input(position).dtype);
}

void concat(OpContext& op) {
  if (op.input_count() < 5 || op.input_count() % 3 != 2) fail("each tensor needs a scale and a zero point");
  OptionalArrays parts;
  for (int position = 2; position < op.input_count(); position += 3) {
    parts.emplace_back(converted_input(op, position, 0));
  }
  op.set_output(op.call("Concat", parts, {{"axis", op.integer("axis")}}));
}

void where(OpContext& op) {
  op.set_output(op.call("Where", {op.input(0), converted_input(op, 1, 7), converted_input(op, 4, 7)}));
}

Attributes window_attributes(const OpContext& op) {
  Attributes attributes;
  for (const char* name : {"kernel_shape", "pads", "strides", "dilations"}) {
    if (op.has(name)) attributes[name] = op.integers(name);
  }
  for (const char* name : {"ceil_mode", "count_include_pad"}) {
    if (op.has(name)) attributes[name] = op.integer(name);
  }
  if (op.has("auto_pad")) attributes["auto_pad"] = op.get<std::string>("auto_pad");
  return attributes;
}

QuantizedArray image_input(OpContext& op) {
  QuantizedArray image = quantized_input(op, {0, 1, 2}, Granularity::Tensor);
  require_rank(image.values, 3, kMaxRank, "the input");
  if (op.flag("channels_last")) image.values = with_channels_second(op, image.values);
  return image;
}

void set_image(OpContext& op, const Array& image) {
  op.set_output(op.flag("channels_last") ? with_channels_at_end(op, image) : image);
}

// Both pools sum whole numbers, so no schedule can round the sum another way.
void average_pool(OpContext& op) {
  const QuantizedArray image = image_input(op);
  const Array steps = dequantized(op, image.values, op.scalar(DType::Float32, 1), image.zero_point);
  const Array mean = op.call("AveragePool", {steps}, window_attributes(op));
  set_image(op, requantized(op, mean, image.scale.value(), kOutputScale, image.values.dtype));
}

void global_average_pool(OpContext& op) {
  constexpr int64_t kMostPoints = 1 << 23;
  const QuantizedArray image = image_input(op);
  const Dims sizes(image.values.shape.begin() + 2, image.values.shape.end());
  const Size count = count_of(sizes);
  if (op.decide(less(kMostPoints, count))) unsupported("an image of over {} points", kMostPoints);
  const Array steps = centred(op, image.values, image.zero_point);
  const Array sums = op.titled(op.reduce("average_pool", steps, axis_range(2, steps.rank()), Op::Add),
                               {"global average pool", fmt::format("{} {}", steps.shape[1], dims_text(sizes))});
  set_image(op, requantized(op, sums, image.scale.value(), kOutputScale, image.values.dtype, count));
}

void channels_last_max_pool(OpContext& op) {
  require_rank(op.input(0), 3, kMaxRank, "the input");
  const Array largest = op.call("MaxPool", {with_channels_second(op, op.input(0))}, window_attributes(op));
  op.set_output(with_channels_at_end(op, largest));
}

constexpr Operator kOperators[] = {
    {"com.microsoft.QLinearAdd", 1, binary<Op::Add>},
    {"com.microsoft.QLinearMul", 1, binary<Op::Mul>},
    {"com.microsoft.QLinearSigmoid", 1, sigmoid},
    {"com.microsoft.QLinearLeakyRelu", 1, leaky_relu, "alpha"},
    {"com.microsoft.QLinearSoftmax", 1, softmax, "axis opset"},
    {"com.microsoft.QLinearConcat", 1, concat, "axis"},
    {"com.microsoft.QLinearWhere", 1, where},
    {"com.microsoft.QLinearAveragePool", 1, average_pool,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearGlobalAveragePool", 1, global_average_pool, "channels_last", "at most 8,388,608 points"},
    {"com.microsoft.NhwcMaxPool", 1, channels_last_max_pool, "auto_pad ceil_mode dilations kernel_shape pads strides"},
};

}  // namespace

std::span<const Operator> quantized_layer_operators() { return kOperators; }

}  // namespace tilesmith
