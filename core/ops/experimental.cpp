// Operators that ONNX listed as experimental until opset 9, and that CNTK, Caffe2, Core ML and early PyTorch wrote.
#include "ops/activations.h"
#include "ops/casts.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/size_needs.h"

namespace tilesmith {
namespace {

using namespace formula;

Array activated(OpContext& op, std::string_view function, const Array& x, float first, float second) {
  const Activation& activation = recurrent_activation(function);
  return op.map(std::string(activation.name), {x},
                [&](const Elements& e) { return activation.formula(e[0], first, second); });
}

void affine(OpContext& op) {
  op.set_output(activated(op, "Affine", op.float_input(0), op.real("alpha", 1), op.real("beta", 0)));
}

void scale(OpContext& op) { op.set_output(activated(op, "Affine", op.float_input(0), op.real("scale", 1), 0)); }

void scaled_tanh(OpContext& op) {
  op.set_output(activated(op, "ScaledTanh", op.float_input(0), op.real("alpha"), op.real("beta")));
}

void parametric_softplus(OpContext& op) {
  const Array inner = activated(op, "Affine", op.float_input(0), op.real("beta"), 0);
  op.set_output(activated(op, "Affine", op.call("Softplus", {inner}), op.real("alpha"), 0));
}

void image_scaler(OpContext& op) {
  const Array& x = op.float_input(0);
  require_rank(x, 4, 4, "the input");
  const int64_t channels = x.shape[1].fixed();
  const auto bias = op.get<std::vector<float>>("bias", std::vector<float>(channels));
  if (std::ssize(bias) != channels) fail("there are {} biases for {} channels", bias.size(), channels);
  op.set_output(op.map(
      "image_scaler", {x, cast_array(op, op.constant(TensorData::of(DType::Float32, {channels, 1, 1}, bias)), x.dtype)},
      [&](const Elements& e) { return e[0] * op.real("scale", 1) + e[1]; }));
}

// The border is left, top, right and bottom. A `scale` of height and width overrides the last two.
void crop(OpContext& op) {
  Array x = op.input(0);
  require_rank(x, 4, 4, "the input");
  const std::vector<int64_t> border = op.integers("border");
  const std::vector<int64_t> sizes = op.integers("scale", std::vector<int64_t>());
  if (border.size() != 4 || (!sizes.empty() && sizes.size() != 2)) fail("border has 4 values, and scale has 2");
  for (const int axis : {2, 3}) {
    const int64_t start = border[3 - axis];
    const int64_t end = border[5 - axis];
    if (start < 0 || end < 0) fail("the border does not fit {}", dims_text(x.shape));
    require_at_most(op, start, x.shape[axis], "the border does not fit {}", dims_text(x.shape));
    x = op.slice(x, axis, start, sizes.empty() ? x.shape[axis] - start - end : sizes[axis - 2]);
  }
  op.set_output(x);
}

void constant_fill(OpContext& op) {
  Dims shape = dims_of(op.integers("shape", Shape()));
  if (op.has_input(0)) shape = op.flag("input_as_shape") ? op.input_sizes(0) : op.input(0).shape;
  const Shape extra = op.integers("extra_shape", Shape());
  shape.insert(shape.end(), extra.begin(), extra.end());
  op.set_output(op.expand(op.scalar(op.dtype_of(op.integer("dtype", 1)), op.real("value", 0)), shape));
}

void dynamic_slice(OpContext& op) {
  OptionalArrays inputs = {op.input(0), op.input(1), op.input(2)};
  if (op.has_input(3)) inputs.push_back(op.input(3));
  op.set_output(op.call("Slice", inputs));
}

constexpr Operator kOperators[] = {
    {"Affine", 1, affine, "alpha beta"},
    {"Scale", 1, scale, "scale"},
    {"ScaledTanh", 1, scaled_tanh, "alpha beta"},
    {"ParametricSoftplus", 1, parametric_softplus, "alpha beta"},
    {"ImageScaler", 1, image_scaler, "bias scale"},
    {"Crop", 1, crop, "border scale"},
    {"ConstantFill", 1, constant_fill, "dtype extra_shape input_as_shape shape value",
     "an input that is a shape is constant"},
    {"DynamicSlice", 1, dynamic_slice, "", "`starts`, `ends` and `axes` are constant"},
};

}  // namespace

std::span<const Operator> experimental_operators() { return kOperators; }

}  // namespace tilesmith
