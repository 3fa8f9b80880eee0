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

// The sizes that the options give to inputs and to their symbols.
class GivenSizes {
 public:
  GivenSizes(const onnx::GraphProto& graph, const ImportOptions& options) : options_(options), dims_(options.dims) {
    for (const bool of_values : {false, true}) {
      for (const onnx::ValueInfoProto& input : graph.input()) {
        if ((given_value(options, input.name()) != nullptr) == of_values) override_dims(input);
      }
    }
    symbols = dims_;
  }

  // It also binds the input's symbols for other inputs.
  std::optional<Shape> shape_of(const onnx::ValueInfoProto& input) {
    std::optional<Shape> shape = stated_shape(input);
    if (!shape) return shape;
    const std::string& name = input.name();
    if (const auto option = options_.shapes.find(name); option != options_.shapes.end() && option->second != *shape) {
      if (!options_.dim_outranks_shape) {
        fail("the input '{}' is given a value of shape {}, and the shape {}", name, shape_text(*shape),
             shape_text(option->second));
      }
      warn(source_of(input), fmt::format("--shape {}={}", name, shape_text(option->second)));
    }
    if (!input.type().tensor_type().has_shape()) return shape;
    if (dimensions(input).empty() && shape == Shape{1}) return Shape{};
    if (!fits(input, *shape))
      fail("the input '{}' is {}, but is given {}", name, declared_text(input), shape_text(*shape));
    for (int d = 0; d < std::ssize(*shape); ++d) bind(input, symbol_of(dimensions(input)[d]), (*shape)[d]);
    return shape;
  }

  Symbols symbols;
  std::vector<std::string> warnings;

 private:
  static bool fits(const onnx::ValueInfoProto& input, const Shape& shape) {
    return std::ranges::equal(dimensions(input), shape, [](const Dimension& dimension, int64_t size) {
      return !is_number(dimension) || dimension.dim_value() == size;
    });
  }

  std::optional<Shape> stated_shape(const onnx::ValueInfoProto& input) const {
    if (const TensorData* value = given_value(options_, input.name())) return value->shape();
    const auto option = options_.shapes.find(input.name());
    return option == options_.shapes.end() ? std::nullopt : std::optional(option->second);
  }

  std::string source_of(const onnx::ValueInfoProto& input) const {
    const std::string shape = shape_text(stated_shape(input).value());
    if (given_value(options_, input.name()) == nullptr) return fmt::format("--shape {}={}", input.name(), shape);
    return fmt::format("the {} tensor that is given for '{}'", shape, input.name());
  }

  void warn(const std::string& kept, const std::string& dropped) {
    const std::string text = fmt::format("{} overrides {}", kept, dropped);
    if (std::ranges::count(warnings, text) == 0) warnings.push_back(text);
  }

  void override_dims(const onnx::ValueInfoProto& input) {
    const std::optional<Shape> shape = stated_shape(input);
    if (!shape || !fits(input, *shape)) return;
    for (int d = 0; d < std::ssize(*shape); ++d) {
      const std::string symbol = symbol_of(dimensions(input)[d]);
      if (!dims_.contains(symbol) || dims_.at(symbol) == (*shape)[d]) continue;
      const int64_t set = options_.dims.at(symbol);
      if (!options_.dim_outranks_shape) {
        fail("the input '{}' is given the shape {}, but '{}' is set to {}", input.name(), shape_text(*shape), symbol,
             set);
      }
      if (given_value(options_, input.name()) == nullptr && options_.dim_outranks_shape(symbol, input.name())) continue;
      dims_[symbol] = (*shape)[d];
      sources_[symbol] = source_of(input);
      if (set != (*shape)[d]) warn(source_of(input), fmt::format("--dim {}={}", symbol, set));
    }
  }

  // Two inputs may differ in a size that has one name: some files give every open size the same.
  void bind(const onnx::ValueInfoProto& input, const std::string& symbol, int64_t& size) {
    if (symbol.empty()) return;
    const int64_t bound = symbols.try_emplace(symbol, size).first->second;
    const std::string first = dims_.contains(symbol) ? fmt::format("--dim {}={}", symbol, bound) : source_of(input);
    const std::string& source = sources_.try_emplace(symbol, first).first->second;
    if (bound == size) return;
    if (dims_.contains(symbol) && given_value(options_, input.name()) == nullptr) {
      warn(source, source_of(input));
      size = bound;
    } else if (disputed_.insert(symbol).second) {
      warnings.push_back(fmt::format("'{}' is {} in {}, but {} in {}; each input keeps its own size", symbol, bound,
                                     source, size, source_of(input)));
    }
  }

  const ImportOptions& options_;
  Symbols dims_;                                // those of the options, after what outranks them
  std::map<std::string, std::string> sources_;  // what set each symbol
  std::set<std::string> disputed_;
};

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
      shape.push_back(-1);
    }
  }
  for (size_t i = unbound_before; i < unbound.size(); ++i) unbound[i].known = shape;
  return unbound.size() == unbound_before ? std::optional(shape) : std::nullopt;
}

}  // namespace

BoundInputs bind_inputs(const onnx::GraphProto& graph, const ImportOptions& options) {
  Names initializers;
  for (const auto& initializer : graph.initializer()) initializers.insert(initializer.name());
  for (const auto& initializer : graph.sparse_initializer()) initializers.insert(initializer.values().name());
  check_names(graph, initializers, options);

  BoundInputs bound;
  GivenSizes sizes(graph, options);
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
    result.shape = sizes.shape_of(input);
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
      input.shape = declared_shape(*declarations[i], sizes.symbols, bound.unbound);
  }
  bound.warnings = std::move(sizes.warnings);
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
