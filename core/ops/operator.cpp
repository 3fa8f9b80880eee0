#include "ops/operator.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "graph/folding.h"
#include "ops/onnx_type.h"

namespace tilesmith {

OpContext::OpContext(const FlowBuilder& builder, std::vector<std::string>& notices, int opset,
                     const Attributes& attributes, OptionalArrays inputs, std::vector<bool> wanted_outputs)
    : FlowBuilder(builder),
      notices_(notices),
      opset_(opset),
      attributes_(attributes),
      inputs_(std::move(inputs)),
      wanted_outputs_(std::move(wanted_outputs)),
      outputs_(wanted_outputs_.size()) {}

void OpContext::notice(std::string text) {
  if (std::ranges::find(notices_, text) == notices_.end()) notices_.push_back(std::move(text));
}

bool OpContext::has_input(int position) const {
  last_asked_ = std::max(last_asked_, position);
  return position < input_count() && inputs_[position].has_value();
}

std::optional<int> OpContext::unread_input() const {
  for (int position = last_asked_ + 1; position < input_count(); ++position) {
    if (inputs_[position]) return position;
  }
  return std::nullopt;
}

const Array& OpContext::input(int position) const {
  if (!has_input(position)) fail("input {} is missing", position + 1);
  return *inputs_[position];
}

const Array& OpContext::float_input(int position) const {
  const Array& array = input(position);
  if (!is_float(array.dtype)) unsupported("an input of type {}", to_string(array.dtype));
  if (has_input(0) && is_float(input(0).dtype) && input(0).dtype != array.dtype) {
    unsupported("inputs of both {} and {}", to_string(input(0).dtype), to_string(array.dtype));
  }
  return array;
}

std::vector<Array> OpContext::inputs() const {
  std::vector<Array> arrays = {input(0)};
  for (int position = 1; position < input_count(); ++position) arrays.push_back(input(position));
  return arrays;
}

TensorData OpContext::input_value(int position) const {
  constexpr int64_t kLargestSetting = 1 << 20;
  const Array& array = input(position);
  if (array.size().low() > kLargestSetting)
    fail("input {} has the shape {}, too large for a setting", position + 1, dims_text(array.shape));
  if (const Dims& sizes = definition(array).size_values; !sizes.empty()) {
    unsupported("its input {} varies with the sizes, as [{}], where it must be fixed", position + 1,
                fmt::join(sizes, ", "));
  }
  if (!is_at_hand(definition(array))) throw ValueNeeded{array.id};
  return known(array).value();
}

std::vector<int64_t> OpContext::input_integers(int position) const {
  if (is_float(input(position).dtype) && input(position).size() != 0) {
    fail("input {} must hold integers", position + 1);
  }
  const TensorData data = input_value(position);
  std::vector<int64_t> values(data.size());
  for (int64_t i = 0; i < data.size(); ++i) values[i] = data.integer_at(i);
  return values;
}

std::vector<float> OpContext::input_reals(int position) const {
  const TensorData data = input_value(position);
  std::vector<float> values(data.size());
  for (int64_t i = 0; i < data.size(); ++i) values[i] = static_cast<float>(data.real_at(i));
  return values;
}

Dims OpContext::input_sizes(int position) const {
  const Array& array = input(position);
  const Dims& sizes = definition(array).size_values;
  return sizes.empty() || is_float(array.dtype) ? dims_of(input_integers(position)) : sizes;
}

bool OpContext::input_is_data(int position) const {
  if (!has_input(position)) return false;
  const Array& array = input(position);
  if (is_at_hand(definition(array)) || !definition(array).size_values.empty()) return false;
  if (is_called_ || std::ranges::count(data_, array.id) > 0) return true;
  throw ValueNeeded{array.id, true};
}

int64_t OpContext::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return get<int64_t>(name, fallback);
}

float OpContext::real(std::string_view name, std::optional<float> fallback) const { return get<float>(name, fallback); }

std::vector<int64_t> OpContext::integers(std::string_view name, std::optional<std::vector<int64_t>> fallback) const {
  return get<std::vector<int64_t>>(name, std::move(fallback));
}

std::string OpContext::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  std::string value = get<std::string>(name, std::string(*choices.begin()));
  if (std::ranges::find(choices, value) == choices.end()) unsupported("{} = \"{}\"", name, value);
  return value;
}

std::optional<std::vector<int64_t>> OpContext::attribute_or_input(std::string_view name, int position) const {
  if (has(name)) return integers(name);
  if (has_input(position)) return input_integers(position);
  return std::nullopt;
}

std::optional<Dims> OpContext::attribute_or_sizes(std::string_view name, int position) const {
  if (has(name)) return dims_of(integers(name));
  if (has_input(position)) return input_sizes(position);
  return std::nullopt;
}

DType OpContext::dtype_of(int64_t onnx_type) {
  const OnnxType type = describe_onnx_type(onnx_type);
  if (!type.dtype) unsupported("the type {}", type.name);
  return *type.dtype;
}

bool OpContext::wants_output(int position) const { return position < output_count() && wanted_outputs_[position]; }

void OpContext::set_output(int position, const Array& value) {
  if (wants_output(position)) outputs_[position] = value;
}

Array OpContext::call(std::string_view op, OptionalArrays inputs, const Attributes& attributes) {
  const Operator* callee = find_operator(op);
  check(callee != nullptr, "an operator is composed of ones that exist");
  OpContext inner(*this, notices_, kNewestOpset, attributes, std::move(inputs), {true});
  inner.is_called_ = true;
  callee->lower(inner);
  return inner.outputs_[0].value();
}

int resolve_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("a tensor of rank {} has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> resolve_axes(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> resolved;
  for (const int64_t axis : axes) {
    const int dimension = resolve_axis(axis, rank);
    if (std::ranges::find(resolved, dimension) != resolved.end()) fail("axis {} is listed twice", axis);
    resolved.push_back(dimension);
  }
  return resolved;
}

bool Operator::takes(std::string_view attribute) const {
  return fmt::format(" {} ", attributes).find(fmt::format(" {} ", attribute)) != std::string::npos;
}

}  // namespace tilesmith
