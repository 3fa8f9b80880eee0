#include "support/quantized_models.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tilesmith::testing {
namespace {

using Ints = std::vector<int64_t>;

constexpr double kWeightScale = 0x1p-6;
constexpr int64_t kMostChannels = 24;  // so that every sum is exact in float32

int64_t lowest_of(DType dtype) { return dtype == DType::Int8 ? -128 : 0; }

}  // namespace

QuantizedModel::QuantizedModel(uint64_t seed, std::vector<Layer> layers) : random_(seed) {
  const Shape shape = {1, 2 * pick(1, 6) + (layers.empty() ? pick(0, 1) : 4), pick(3, 6), pick(8, 9)};
  inputs.push_back(random_floats(shape, seed));
  builder.output(builder.input("x", shape));
  values_.push_back(quantize("x", parameters(0x1p-7)));
  for (int64_t count = layers.empty() ? pick(2, 5) : 0; count > 0; --count) {
    layers.push_back(static_cast<Layer>(pick(0, static_cast<int64_t>(Layer::Dynamic))));
  }
  for (const Layer layer : layers) {
    values_.push_back(add(Value(values_.back()), layer));
    const bool is_new = values_.back().name != values_[values_.size() - 2].name;
    if (is_new && pick(0, 9) == 0) builder.output(values_.back().name);
  }
  builder.output(dequantize(values_.back()));
}

int64_t QuantizedModel::pick(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % (high - low + 1));
}

std::string QuantizedModel::integers_of(DType dtype, const Shape& shape, int64_t low, int64_t high) {
  Bytes bytes(element_count(shape) * byte_size(dtype));
  for (int64_t i = 0; i < element_count(shape); ++i) {
    write_scalar(dtype, bytes.data(), i, make_scalar(dtype, static_cast<double>(pick(low, high))));
  }
  return builder.constant({dtype, shape, std::move(bytes)});
}

std::string QuantizedModel::number(DType dtype, double value) {
  Bytes bytes(byte_size(dtype));
  write_scalar(dtype, bytes.data(), 0, make_scalar(dtype, value));
  return builder.constant({dtype, {}, std::move(bytes)});
}

Shape QuantizedModel::shape_of(const std::string& name) {
  const ImportedModel model = builder.import();
  return fixed_shape(model.flow[std::ranges::find(model.graph.values, name, &GraphValue::name)->tensor].shape);
}

// The zero point is the lowest value, the middle one, or near that.
QuantizedModel::Value QuantizedModel::parameters(double scale) {
  const DType dtype = pick(0, 1) == 0 ? DType::UInt8 : DType::Int8;
  const int64_t above_lowest = Ints{0, 128, pick(90, 160)}[pick(0, 2)];
  return {.dtype = dtype, .scale = scale, .zero_point = static_cast<double>(lowest_of(dtype) + above_lowest)};
}

QuantizedModel::Value QuantizedModel::quantize(const std::string& real, Value as) {
  as.name = builder.node("QuantizeLinear", {real, number(DType::Float32, as.scale), number(as.dtype, as.zero_point)});
  as.shape = shape_of(as.name);
  return as;
}

std::string QuantizedModel::dequantize(const Value& x) {
  return builder.node("DequantizeLinear", {x.name, number(DType::Float32, x.scale), number(x.dtype, x.zero_point)});
}

QuantizedModel::Weights QuantizedModel::weights(const Shape& shape, int axis) {
  const DType dtype = pick(0, 2) == 0 ? DType::UInt8 : DType::Int8;
  const Shape channels = axis >= 0 && pick(0, 1) == 0 ? Shape{shape[axis]} : Shape{};
  std::vector<float> scales(element_count(channels));
  for (float& scale : scales) scale = static_cast<float>(kWeightScale / static_cast<double>(pick(1, 2)));
  const int64_t lowest = lowest_of(dtype);
  const int64_t off_centre = pick(0, 2) == 0 ? 9 : 0;
  return {integers_of(dtype, shape, lowest, lowest + 255), builder.constant(floats(channels, scales)),
          integers_of(dtype, channels, lowest + 128 - off_centre, lowest + 128 + off_centre)};
}

std::string QuantizedModel::real_weights(const Shape& shape, int axis) {
  const auto [values, scale, zero_point] = weights(shape, axis);
  return builder.node("DequantizeLinear", {values, scale, zero_point}, {{"axis", int64_t{std::max(axis, 0)}}});
}

QuantizedModel::Value QuantizedModel::after_sums(std::string real, const Value& x, int64_t terms) {
  const double scale = x.scale * std::exp2(std::round(std::log2(static_cast<double>(terms)) / 2));
  if (const int64_t limit = pick(0, 3); limit == 0) {
    real = builder.node("Relu", {real});
  } else if (limit == 1) {
    real = builder.node("Clip", {real, number(DType::Float32, -40.5 * scale), number(DType::Float32, 70 * scale)});
  }
  return quantize(real, parameters(scale));
}

QuantizedModel::Value QuantizedModel::convolution(const Value& x, Layer kind) {
  const int64_t channels = x.shape[1];
  const int64_t groups = kind == Layer::Depthwise || (kind == Layer::Operator && pick(0, 2) == 0) ? channels
                         : channels % 2 == 0 && pick(0, 3) == 0                                   ? 2
                                                                                                  : 1;
  const int64_t filters = groups == channels ? channels : groups * pick(4, 11);
  const int64_t taps = pick(1, 3);
  const int64_t terms = taps * taps * channels / groups;
  const Shape shape = {filters, channels / groups, taps, taps};
  const Attributes window = {
      {"group", groups}, {"pads", Ints{taps / 2, taps - 1, taps / 2, 0}}, {"strides", Ints{pick(1, 2), 1}}};
  const std::string bias = integers_of(DType::Int32, {filters}, -4000, 4000);
  if (kind == Layer::Operator) {
    const auto [values, scale, zero_point] = weights(shape, 0);
    Value y = x;
    y.scale *= 4;
    y.name = builder.node("QLinearConv",
                          {x.name, number(DType::Float32, x.scale), number(x.dtype, x.zero_point), values, scale,
                           zero_point, number(DType::Float32, y.scale), number(y.dtype, y.zero_point), bias},
                          window);
    y.shape = shape_of(y.name);
    return y;
  }
  if (kind == Layer::Dynamic) {
    // Its scale is no power of two, so only the integer sums go on.
    const std::string name = x.name + "_dynamic";
    builder.node("DynamicQuantizeLinear", {dequantize(x)}, {name, name + "_scale", name + "_zero"}, {});
    const Weights w = weights(shape, -1);
    const std::string sums = builder.node("ConvInteger", {name, w.values, name + "_zero", w.zero_point}, window);
    const std::string real = builder.node("Cast", {sums}, {{"to", int64_t{1}}});
    return after_sums(builder.node("Mul", {real, number(DType::Float32, x.scale * kWeightScale)}), x, terms);
  }
  const std::string real_bias =
      builder.node("DequantizeLinear", {bias, number(DType::Float32, x.scale * kWeightScale)});
  return after_sums(builder.node("Conv", {dequantize(x), real_weights(shape, 0), real_bias}, window), x, terms);
}

QuantizedModel::Value QuantizedModel::add(const Value& x, Layer layer) {
  const auto like_x = [&] {
    std::vector<Value> found = values_;
    std::erase_if(found, [&](const Value& other) { return other.shape != x.shape; });
    return found[pick(0, std::ssize(found) - 1)];
  };
  const Attributes swap = {{"perm", Ints{0, 1, 3, 2}}};
  switch (layer) {
    case Layer::Transposed: {
      const std::string w = real_weights({x.shape[1], pick(3, 9), 3, 2}, 1);
      const Attributes window = {{"strides", Ints{2, x.shape[3] > 12 ? 1 : 3}}, {"pads", Ints{1, 0, 1, 0}}};
      return after_sums(builder.node("ConvTranspose", {dequantize(x), w}, window), x, 2 * x.shape[1]);
    }
    case Layer::MatMul:
      return after_sums(builder.node("MatMul", {dequantize(x), real_weights({x.shape[3], pick(8, 13)}, 1)}), x,
                        x.shape[3]);
    case Layer::Scores: {
      const Value other = like_x();
      const std::string keys = builder.node("Transpose", {dequantize(other)}, swap);
      return after_sums(builder.node("MatMul", {keys, dequantize(x)}), {.scale = 64 * x.scale * other.scale},
                        x.shape[2]);
    }
    case Layer::Pool:
      return quantize(
          builder.node("MaxPool", {dequantize(x)}, {{"kernel_shape", Ints{3, 2}}, {"pads", Ints{1, 1, 1, 0}}}), x);
    case Layer::Concat:
      if (x.shape[1] > kMostChannels / 2) return x;
      return quantize(builder.node("Concat", {dequantize(x), dequantize(like_x())}, {{"axis", int64_t{1}}}), x);
    case Layer::Add: return after_sums(builder.node("Add", {dequantize(x), dequantize(like_x())}), x, 3);
    case Layer::Shuffle: return quantize(builder.node("Transpose", {dequantize(x)}, swap), x);
    default: return convolution(x, layer);
  }
}

}  // namespace tilesmith::testing
