#include "onnx/inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "base/conversion.h"
#include "ops/onnx_type.h"

namespace tilesmith {
namespace {

using Dimension = onnx::TensorShapeProto::Dimension;
using Symbols = std::map<std::string, int64_t>;
using Names = std::set<std::string_view>;

// Paddle writes an open size as -1, and some converters as "?".
bool is_number(const Dimension& dimension) { return dimension.has_dim_value() && dimension.dim_value() >= 0; }
std::string symbol_of(const Dimension& dimension) { return dimension.dim_param() == "?" ? "" : dimension.dim_param(); }

const auto& dimensions(const onnx::ValueInfoProto& input) { return input.type().tensor_type().shape().dim(); }

std::string declared_text(const onnx::ValueInfoProto& input) {
  std::vector<std::string> sizes;
  for (const Dimension& dimension : dimensions(input)) {
    const std::string symbol = symbol_of(dimension);
    sizes.push_back(is_number(dimension) ? fmt::to_string(dimension.dim_value()) : symbol.empty() ? "?" : symbol);
  }
  return sizes.empty() ? "scalar" : fmt::format("{}", fmt::join(sizes, " x "));
}

template <typename Value>
void require_known(const std::map<std::string, Value>& given, const Names& known, const Names& listed,
                   std::string_view kind) {
  for (const auto& [name, value] : given) {
    if (known.contains(name)) continue;
    const std::string others = listed.empty() ? "none" : fmt::format("'{}'", fmt::join(listed, "', '"));
    throw UserError(fmt::format("it has no {} named '{}'; it has {}", kind, name, others), UserError::Kind::Usage);
  }
}

void check_names(const onnx::GraphProto& graph, const Names& initializers, const ImportOptions& options) {
  Names inputs;
  Names open_inputs;
  Names symbols;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!inputs.insert(input.name()).second) fail("the input '{}' is listed twice", input.name());
    if (!initializers.contains(input.name())) open_inputs.insert(input.name());
    for (const Dimension& dimension : dimensions(input)) {
      if (!symbol_of(dimension).empty()) symbols.insert(dimension.dim_param());
    }
  }
  require_known(options.shapes, open_inputs, open_inputs, "input");
  require_known(options.constants, inputs, open_inputs, "input");
  require_known(options.values, inputs, open_inputs, "input");
  require_known(options.dims, symbols, symbols, "size");
}

const TensorData* given_value(const ImportOptions& options, const std::string& name) {
  if (options.constants.contains(name)) return &options.constants.at(name);
  return options.values.contains(name) ? &options.values.at(name) : nullptr;
}

// The shape that the options give, if they do. It also binds the input's symbols for other inputs.
std::optional<Shape> given_shape(const onnx::ValueInfoProto& input, const ImportOptions& options, Symbols& symbols) {
  const TensorData* value = given_value(options, input.name());
  const auto option = options.shapes.find(input.name());
  if (value == nullptr && option == options.shapes.end()) return std::nullopt;
  Shape shape = value != nullptr ? value->shape() : option->second;
  if (option != options.shapes.end() && option->second != shape) {
    fail("the input '{}' is given a value of shape {}, and the shape {}", input.name(), shape_text(shape),
         shape_text(option->second));
  }
  if (!input.type().tensor_type().has_shape()) return shape;
  if (dimensions(input).empty() && shape == Shape{1}) return Shape{};
  bool fits = dimensions(input).size() == std::ssize(shape);
  for (int d = 0; fits && d < std::ssize(shape); ++d) {
    const Dimension& dimension = dimensions(input)[d];
    const std::string symbol = symbol_of(dimension);
    fits = !is_number(dimension) || dimension.dim_value() == shape[d];
    if (options.dims.contains(symbol) && options.dims.at(symbol) != shape[d]) {
      fail("the input '{}' is given the shape {}, but '{}' is set to {}", input.name(), shape_text(shape), symbol,
           options.dims.at(symbol));
    }
    if (!symbol.empty()) symbols.try_emplace(symbol, shape[d]);
  }
  if (!fits) fail("the input '{}' is {}, but is given {}", input.name(), declared_text(input), shape_text(shape));
  return shape;
}

std::optional<Shape> declared_shape(const onnx::ValueInfoProto& input, const Symbols& symbols,
                                    std::vector<UnboundSize>& unbound) {
  const size_t unbound_before = unbound.size();
  if (!input.type().tensor_type().has_shape()) unbound.push_back({input.name()});
  Shape shape;
  for (int d = 0; d < dimensions(input).size(); ++d) {
    const Dimension& dimension = dimensions(input)[d];
    const std::string symbol = symbol_of(dimension);
    if (is_number(dimension) || symbols.contains(symbol)) {
      shape.push_back(is_number(dimension) ? dimension.dim_value() : symbols.at(symbol));
    } else {
      unbound.push_back({input.name(), d, symbol, declared_text(input)});
    }
  }
  return unbound.size() == unbound_before ? std::optional(shape) : std::nullopt;
}

}  // namespace

BoundInputs bind_inputs(const onnx::GraphProto& graph, const ImportOptions& options) {
  Names initializers;
  for (const auto& initializer : graph.initializer()) initializers.insert(initializer.name());
  for (const auto& initializer : graph.sparse_initializer()) initializers.insert(initializer.values().name());
  check_names(graph, initializers, options);

  BoundInputs bound;
  Symbols symbols = options.dims;
  std::vector<const onnx::ValueInfoProto*> declarations;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const TensorData* value = given_value(options, input.name());
    const bool has_initializer = initializers.contains(input.name());
    if (has_initializer && value == nullptr) continue;
    declarations.push_back(&input);
    BoundInput& result = bound.inputs.emplace_back(BoundInput{
        .name = input.name(), .unsupported = unsupported_port_type(input.type()), .has_initializer = has_initializer});
    if (!result.unsupported.empty()) continue;
    const std::optional<DType> dtype = describe_onnx_type(input.type().tensor_type().elem_type()).dtype;
    if (!dtype) fail("the input '{}' has no type", input.name());
    result.dtype = *dtype;
    result.shape = given_shape(input, options, symbols);
    if (value == nullptr) continue;
    const TensorData typed = fitted(*value, result.dtype);
    if (typed.dtype() != result.dtype) {
      fail("the input '{}' is {}, but is given {}", input.name(), to_string(result.dtype), to_string(value->dtype()));
    }
    if (has_initializer || options.constants.contains(input.name())) result.fixed = typed.reshaped(*result.shape);
  }
  for (size_t i = 0; i < declarations.size(); ++i) {
    BoundInput& input = bound.inputs[i];
    if (!input.shape && input.unsupported.empty())
      input.shape = declared_shape(*declarations[i], symbols, bound.unbound);
  }
  return bound;
}

std::string unsupported_port_type(const onnx::TypeProto& type) {
  if (type.value_case() == onnx::TypeProto::VALUE_NOT_SET) return {};
  if (!type.has_tensor_type()) return "a sequence, map, optional or sparse tensor";
  if (type.tensor_type().elem_type() == onnx::TensorProto::UNDEFINED) return {};
  const OnnxType element = describe_onnx_type(type.tensor_type().elem_type());
  return element.dtype ? "" : fmt::format("the type {}", element.name);
}

std::optional<Shape> static_shape(const onnx::TypeProto& type) {
  const auto& declared = type.tensor_type().shape().dim();
  if (!type.tensor_type().has_shape() || !std::ranges::all_of(declared, is_number)) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : declared) shape.push_back(dimension.dim_value());
  return shape;
}

}  // namespace tilesmith
