#include "onnx/typical_sizes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

namespace tilesmith {
namespace {

// On a logarithmic scale from the low end to the high one. They lean upwards, where the time goes.
std::vector<double> places_for(double ratio) {
  if (ratio < 2) return {0.6};
  if (ratio < 16) return {0.3, 0.85};
  return {0.4, 0.65, 0.9};
}

// Round numbers, since a model that takes only some sizes takes the multiples of a power of two.
std::vector<int64_t> spread(const SizeVariable& variable) {
  const auto low = static_cast<double>(std::max<int64_t>(variable.low, 1));
  const double ratio = static_cast<double>(variable.high) / low;
  std::vector<int64_t> values;
  for (const double place : places_for(ratio)) {
    const double value = low * std::pow(ratio, place);
    const int64_t most = std::min(static_cast<int64_t>(value), (variable.high - variable.low) / 2 + 1);
    const auto grain = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
    values.push_back(std::clamp(std::llround(value / static_cast<double>(grain)) * grain,
                                static_cast<long long>(variable.low), static_cast<long long>(variable.high)));
  }
  return values;
}

// The value at its low end that runs often have: a batch of 1, and in a model that reads its own past, one new step and
// no past at all.
std::optional<int64_t> common_low_value(const SizeVariable& variable, const BoundInputs& bound) {
  if (variable.low > 1) return std::nullopt;
  bool has_past = !bound.states.empty();
  for (const BoundInput& input : bound.inputs) {
    const Dims shape = input.shape.value_or(Dims());
    if (shape.size() > 1 && shape[0] == Size::of(variable)) return 1;
    has_past |=
        std::ranges::any_of(shape, [](const Size& size) { return !size.is_fixed() && size.steps().size() > 1; });
  }
  return has_past ? std::optional(variable.low) : std::nullopt;
}

void check_given(const BoundInputs& bound, const ImportOptions& options) {
  for (const auto& [name, values] : options.typical) {
    const auto variable = std::ranges::find(bound.variables, name, &SizeVariable::name);
    const auto symbol = bound.symbols.find(name);
    if (variable == bound.variables.end() && symbol == bound.symbols.end()) {
      if (!bound.unbound.empty()) continue;  // its input may be one that still lacks a size
      std::vector<std::string> names;
      for (const SizeVariable& each : bound.variables) names.push_back("'" + each.name + "'");
      throw UserError(fmt::format("--typical {}: no size of that name varies{}{}", name,
                                  names.empty() ? "" : "; those that do are ", fmt::join(names, ", ")),
                      UserError::Kind::Usage);
    }
    const Size size = variable != bound.variables.end() ? Size::of(*variable) : symbol->second;
    for (const int64_t value : values) {
      if (value >= size.low() && value <= size.high()) continue;
      throw UserError(
          fmt::format("--typical {}: {} is outside its range, {}..{}", name, value, size.low(), size.high()),
          UserError::Kind::Usage);
    }
  }
}

}  // namespace

std::vector<std::vector<int64_t>> typical_sizes(const BoundInputs& inputs, const ImportOptions& options) {
  check_given(inputs, options);
  std::vector<std::vector<int64_t>> typical;
  for (const SizeVariable& variable : inputs.variables) {
    std::vector<int64_t>& values = typical.emplace_back();
    if (const auto given = options.typical.find(variable.name); given != options.typical.end()) values = given->second;
    if (values.empty()) {
      values = spread(variable);
      values.front() = common_low_value(variable, inputs).value_or(values.front());
    }
    std::ranges::sort(values);
    values.erase(std::ranges::unique(values).begin(), values.end());
  }
  return typical;
}

}  // namespace tilesmith
