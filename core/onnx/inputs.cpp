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
using Symbols = std::map<std::string, Interval>;
using Ranges = std::vector<Interval>;  // a shape, with low == high where a size is fixed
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

Ranges ranges_of(const Shape& shape) {
  Ranges ranges;
  for (const int64_t size : shape) ranges.push_back({size, size});
  return ranges;
}

bool varies(Interval range) { return range.low != range.high; }

std::string range_text(Interval range) {
  return varies(range) ? fmt::format("{}..{}", range.low, range.high) : fmt::to_string(range.low);
}

std::string ranges_text(const Ranges& ranges) {
  std::vector<std::string> sizes;
  std::ranges::transform(ranges, std::back_inserter(sizes), range_text);
  return sizes.empty() ? "scalar" : fmt::format("{}", fmt::join(sizes, "x"));
}

void check_range(const std::string& name, Interval range) {
  if (range.low >= 0 && range.low <= range.high && range.high <= kLargestSizeVariable) return;
  throw UserError(fmt::format("'{}' cannot range over {}..{}: a range goes upwards, within 0..{}", name, range.low,
                              range.high, kLargestSizeVariable),
                  UserError::Kind::Usage);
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
  require_known(options.shape_ranges, open_inputs, open_inputs, "input");
  require_known(options.dim_ranges, symbols, symbols, "size");
  for (const auto& [name, range] : options.dim_ranges) check_range(name, range);
  for (const auto& [name, ranges] : options.shape_ranges) {
    for (const Interval range : ranges) check_range(name, range);
  }
}

const TensorData* given_value(const ImportOptions& options, const std::string& name) {
  if (options.constants.contains(name)) return &options.constants.at(name);
  return options.values.contains(name) ? &options.values.at(name) : nullptr;
}

// The sizes that the options give to inputs and to their symbols.
class GivenSizes {
 public:
  GivenSizes(const onnx::GraphProto& graph, const ImportOptions& options)
      : options_(options), shapes_(options.shape_ranges), set_dims_(options.dim_ranges), ranges_(options.dim_ranges) {
    for (const auto& [name, shape] : options.shapes) shapes_.emplace(name, ranges_of(shape));
    for (const auto& [name, size] : options.dims) set_dims_.emplace(name, Interval{size, size});
    for (const onnx::ValueInfoProto& input : graph.input()) {
      const auto option = shapes_.find(input.name());
      if (option == shapes_.end() || !fits(input, option->second)) continue;
      for (int d = 0; d < dimensions(input).size(); ++d) {
        const std::string symbol = symbol_of(dimensions(input)[d]);
        if (!symbol.empty() && varies(option->second[d])) ranges_.emplace(symbol, option->second[d]);
      }
    }
    dims_ = set_dims_;
    for (const bool of_values : {false, true}) {
      for (const onnx::ValueInfoProto& input : graph.input()) {
        if (takes_value_shape(input) == of_values) override_dims(input);
      }
    }
    symbols = dims_;
  }

  // It also binds the input's symbols for other inputs.
  std::optional<Ranges> shape_of(const onnx::ValueInfoProto& input) {
    std::optional<Ranges> shape = stated_shape(input);
    if (!shape) return shape;
    const std::string& name = input.name();
    if (const auto option = shapes_.find(name); option != shapes_.end() && option->second != *shape) {
      if (!options_.dim_outranks_shape) {
        fail("the input '{}' is given a value of shape {}, and the shape {}", name, ranges_text(*shape),
             ranges_text(option->second));
      }
      warn(source_of(input), fmt::format("--shape {}={}", name, ranges_text(option->second)));
    }
    if (!input.type().tensor_type().has_shape()) return shape;
    if (dimensions(input).empty() && shape == ranges_of({1})) return Ranges();
    if (!fits(input, *shape))
      fail("the input '{}' is {}, but is given {}", name, declared_text(input), ranges_text(*shape));
    for (int d = 0; d < std::ssize(*shape); ++d) bind(input, symbol_of(dimensions(input)[d]), (*shape)[d]);
    return shape;
  }

  Symbols symbols;
  std::vector<std::string> warnings;

 private:
  static bool fits(const onnx::ValueInfoProto& input, const Ranges& shape) {
    return std::ranges::equal(dimensions(input), shape, [](const Dimension& dimension, Interval size) {
      return !is_number(dimension) || size == Interval{dimension.dim_value(), dimension.dim_value()};
    });
  }

  bool takes_value_shape(const onnx::ValueInfoProto& input) const {
    const std::string& name = input.name();
    return options_.constants.contains(name) ||
           (options_.values.contains(name) && !options_.shape_ranges.contains(name));
  }

  std::optional<Ranges> stated_shape(const onnx::ValueInfoProto& input) const {
    if (!takes_value_shape(input)) {
      const auto option = shapes_.find(input.name());
      return option == shapes_.end() ? std::nullopt : std::optional(option->second);
    }
    Ranges shape = ranges_of(given_value(options_, input.name())->shape());
    if (options_.constants.contains(input.name()) || !fits(input, shape)) return shape;
    for (int d = 0; d < std::ssize(shape); ++d) {
      const auto range = ranges_.find(symbol_of(dimensions(input)[d]));
      if (range != ranges_.end() && varies(range->second)) shape[d] = range->second;
    }
    return shape;
  }

  std::string source_of(const onnx::ValueInfoProto& input) const {
    const std::string shape = ranges_text(stated_shape(input).value());
    if (!takes_value_shape(input)) return fmt::format("--shape {}={}", input.name(), shape);
    return fmt::format("the {} tensor that is given for '{}'", shape, input.name());
  }

  void warn(const std::string& kept, const std::string& dropped) {
    const std::string text = fmt::format("{} overrides {}", kept, dropped);
    if (std::ranges::count(warnings, text) == 0) warnings.push_back(text);
  }

  void override_dims(const onnx::ValueInfoProto& input) {
    const std::optional<Ranges> shape = stated_shape(input);
    if (!shape || !fits(input, *shape)) return;
    for (int d = 0; d < std::ssize(*shape); ++d) {
      const std::string symbol = symbol_of(dimensions(input)[d]);
      if (!dims_.contains(symbol) || dims_.at(symbol) == (*shape)[d]) continue;
      const Interval set = set_dims_.at(symbol);
      if (!options_.dim_outranks_shape) {
        fail("the input '{}' is given the shape {}, but '{}' is set to {}", input.name(), ranges_text(*shape), symbol,
             range_text(set));
      }
      if (!takes_value_shape(input) && options_.dim_outranks_shape(symbol, input.name())) continue;
      dims_[symbol] = (*shape)[d];
      sources_[symbol] = source_of(input);
      if (set != (*shape)[d]) warn(source_of(input), fmt::format("--dim {}={}", symbol, range_text(set)));
    }
  }

  // Two inputs may differ in a size that has one name: some files give every open size the same.
  void bind(const onnx::ValueInfoProto& input, const std::string& symbol, Interval& size) {
    if (symbol.empty()) return;
    const Interval bound = symbols.try_emplace(symbol, size).first->second;
    const std::string first =
        dims_.contains(symbol) ? fmt::format("--dim {}={}", symbol, range_text(bound)) : source_of(input);
    const std::string& source = sources_.try_emplace(symbol, first).first->second;
    if (bound == size) return;
    if (dims_.contains(symbol) && !takes_value_shape(input)) {
      warn(source, source_of(input));
      size = bound;
    } else if (disputed_.insert(symbol).second) {
      warnings.push_back(fmt::format("'{}' is {} in {}, but {} in {}; each input keeps its own size", symbol,
                                     range_text(bound), source, range_text(size), source_of(input)));
    }
  }

  const ImportOptions& options_;
  std::map<std::string, Ranges> shapes_;
  Symbols set_dims_;
  Symbols ranges_;                              // of the symbols that vary, which a value's shape does not fix
  Symbols dims_;                                // those of the options, after what outranks them
  std::map<std::string, std::string> sources_;  // what set each symbol
  std::set<std::string> disputed_;
};

std::optional<Ranges> declared_shape(const onnx::ValueInfoProto& input, const Symbols& symbols,
                                     std::vector<UnboundSize>& unbound) {
  const size_t unbound_before = unbound.size();
  if (!input.type().tensor_type().has_shape()) unbound.push_back({input.name()});
  Ranges shape;
  Shape known;
  for (int d = 0; d < dimensions(input).size(); ++d) {
    const Dimension& dimension = dimensions(input)[d];
    const std::string symbol = symbol_of(dimension);
    if (is_number(dimension) || symbols.contains(symbol)) {
      shape.push_back(is_number(dimension) ? Interval{dimension.dim_value(), dimension.dim_value()}
                                           : symbols.at(symbol));
      known.push_back(shape.back().high);
    } else {
      unbound.push_back({input.name(), d, symbol, declared_text(input)});
      known.push_back(-1);
    }
  }
  for (size_t i = unbound_before; i < unbound.size(); ++i) unbound[i].known = known;
  return unbound.size() == unbound_before ? std::optional(shape) : std::nullopt;
}

Size variable_named(const std::string& name, Interval range, std::vector<SizeVariable>& variables) {
  const auto found = std::ranges::find(variables, name, &SizeVariable::name);
  if (found != variables.end() && Interval{found->low, found->high} != range) fail("two sizes are named '{}'", name);
  if (found != variables.end()) return Size::of(*found);
  if (std::ssize(variables) == kMostSizeVariables) fail("more than {} of its sizes vary", kMostSizeVariables);
  variables.push_back({static_cast<int>(variables.size()), name, range.low, range.high, range.high});
  return Size::of(variables.back());
}

// Some files give every open size one name, so each range of one --shape is a variable of its own.
Dims sizes_of(const onnx::ValueInfoProto& input, const Ranges& ranges, const Symbols& symbols, bool is_by_shape,
              BoundInputs& bound) {
  std::vector<std::string> names = size_names(input);
  names.resize(ranges.size());
  Dims shape;
  for (size_t d = 0; d < ranges.size(); ++d) {
    const bool is_repeated = std::ranges::find(names, names[d]) != names.begin() + static_cast<ptrdiff_t>(d);
    const bool is_named =
        symbols.contains(names[d]) && symbols.at(names[d]) == ranges[d] && !(is_by_shape && is_repeated);
    const std::string name = is_named ? names[d] : fmt::format("{}.{}", input.name(), d);
    shape.push_back(varies(ranges[d]) ? variable_named(name, ranges[d], bound.variables) : ranges[d].low);
    if (is_named) bound.symbols.emplace(name, shape.back());
  }
  return shape;
}

TensorData typed_value(const TensorData& value, const BoundInput& input) {
  TensorData typed = fitted(value, input.dtype);
  if (typed.dtype() != input.dtype) {
    fail("the input '{}' is {}, but is given {}", input.name, to_string(input.dtype), to_string(value.dtype()));
  }
  return typed;
}

}  // namespace

BoundInputs bind_inputs(const onnx::GraphProto& graph, const ImportOptions& options) {
  Names initializers;
  for (const auto& initializer : graph.initializer()) initializers.insert(initializer.name());
  for (const auto& initializer : graph.sparse_initializer()) initializers.insert(initializer.values().name());
  check_names(graph, initializers, options);

  BoundInputs bound;
  GivenSizes sizes(graph, options);
  std::vector<std::pair<const onnx::ValueInfoProto*, std::optional<Ranges>>> declarations;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const TensorData* value = given_value(options, input.name());
    const bool has_initializer = initializers.contains(input.name());
    if (has_initializer && value == nullptr) continue;
    declarations.emplace_back(&input, std::nullopt);
    BoundInput& result = bound.inputs.emplace_back(BoundInput{
        .name = input.name(), .unsupported = unsupported_port_type(input.type()), .has_initializer = has_initializer});
    if (!result.unsupported.empty()) continue;
    const std::optional<DType> dtype = describe_onnx_type(input.type().tensor_type().elem_type()).dtype;
    if (!dtype) fail("the input '{}' has no type", input.name());
    result.dtype = *dtype;
    declarations.back().second = sizes.shape_of(input);
    if (value == nullptr) continue;
    const TensorData typed = typed_value(*value, result);
    if (!has_initializer && !options.constants.contains(input.name())) continue;
    result.fixed = declarations.back().second->empty() ? typed.reshaped({}) : typed;
    declarations.back().second = ranges_of(result.fixed->shape());
  }
  for (size_t i = 0; i < declarations.size(); ++i) {
    BoundInput& input = bound.inputs[i];
    auto& [declaration, ranges] = declarations[i];
    if (!ranges && input.unsupported.empty()) ranges = declared_shape(*declaration, sizes.symbols, bound.unbound);
    const bool is_by_shape = options.shape_ranges.contains(input.name);
    if (ranges) input.shape = sizes_of(*declaration, *ranges, sizes.symbols, is_by_shape, bound);
  }
  bound.warnings = std::move(sizes.warnings);
  return bound;
}

BoundInputs BoundInputs::with(const std::function<Size(const SizeVariable&)>& value) const {
  BoundInputs result = *this;
  for (BoundInput& input : result.inputs) {
    if (!input.shape) continue;
    for (Size& size : *input.shape) size = size.substitute(value);
  }
  for (auto& [name, size] : result.symbols) size = size.substitute(value);
  for (SizeLimit& limit : result.limits) limit.size = limit.size.substitute(value);
  return result;
}

std::vector<std::string> size_names(const onnx::ValueInfoProto& tensor) {
  std::vector<std::string> names;
  for (const Dimension& dimension : dimensions(tensor)) names.push_back(symbol_of(dimension));
  return names;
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
