#include "onnx/size_parts.h"

#include <algorithm>
#include <random>

#include "graph/size_search.h"

namespace tilesmith {
namespace {

constexpr size_t kMostTurns = 3;
constexpr int kSamples = 256;

// Each of `starts` begins a new range of the variable.
std::vector<SizePart> cut_at(const SizePart& part, int number, std::vector<int64_t> starts) {
  std::vector<SizePart> parts;
  int64_t low = part.variables[number].low;
  starts.push_back(part.variables[number].high + 1);
  for (const int64_t next : starts) {
    SizePart& narrow = parts.emplace_back(SizePart{part.variables});
    SizeVariable& variable = narrow.variables[number];
    variable.low = std::exchange(low, next);
    variable.high = next - 1;
    variable.typical = std::clamp(variable.typical, variable.low, variable.high);
    for (const Size& condition : part.assumed) {
      if (const Size own = narrow.own(condition); !always(own)) narrow.assumed.push_back(own);
    }
  }
  return parts;
}

// One whose low end is an exception: only there is the condition true, or false, or a product is 0 there.
std::optional<SizeVariable> variable_to_pin(const SizePart& part, const Size& condition) {
  std::vector<SizeVariable> variables = condition.variables();
  std::ranges::stable_sort(variables, {}, &SizeVariable::low);
  for (const SizeVariable& variable : variables) {
    const Size is_low = at_most(Size::of(variable), variable.low);
    const auto at_zero = [&](const SizeVariable& each) { return each.number == variable.number ? 0 : Size::of(each); };
    if (follows(at_most(condition, is_low), part.assumed) || follows(at_most(1 - condition, is_low), part.assumed) ||
        (variable.low == 0 && condition.substitute(at_zero).is_fixed())) {
      return variable;
    }
  }
  return std::nullopt;
}

std::vector<SizePart> pieces(const SizePart& part, const Size& condition) {
  if (const auto turns = turning_points(condition, kMostTurns); turns && !turns->empty()) {
    return cut_at(part, condition.variables().front().number, *turns);
  }
  const bool is_open = !follows(condition, part.assumed) && !follows(1 - condition, part.assumed);
  if (const std::optional<SizeVariable> variable = is_open ? variable_to_pin(part, condition) : std::nullopt) {
    return cut_at(part, variable->number, {variable->low + 1});
  }
  std::vector<SizePart> parts = {part, part};
  parts[0].assumed.push_back(condition);
  parts[1].assumed.push_back(1 - condition);
  return parts;
}

}  // namespace

Size SizePart::own(const Size& size) const {
  return size.substitute([&](const SizeVariable& variable) { return Size::of(variables[variable.number]); });
}

std::optional<SizeValues> SizePart::example(const std::vector<SizeCheck>& required) const {
  std::vector<Size> conditions = assumed;
  for (const SizeCheck& check : required) conditions.push_back(check.holds);
  SizeValues typical;
  for (const SizeVariable& variable : variables) typical.push_back(variable.typical);
  return find_sizes(conditions, std::move(typical));
}

double SizePart::width() const {
  double box = 1;
  for (const SizeVariable& variable : variables) box *= static_cast<double>(variable.high - variable.low + 1);
  if (assumed.empty()) return box;
  std::mt19937_64 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every import must order the parts alike
  double hits = 0.5;
  for (int sample = 0; sample < kSamples; ++sample) {
    SizeValues values;
    for (const SizeVariable& variable : variables) {
      values.push_back(variable.low + static_cast<int64_t>(random() % (variable.high - variable.low + 1)));
    }
    hits += std::ranges::all_of(assumed, [&](const Size& condition) { return condition.at(values) == 1; }) ? 1 : 0;
  }
  return box * hits / (kSamples + 1);
}

Size SizePart::when(const SizePart& whole) const {
  Size holds = 1;
  for (const SizeVariable& variable : variables) {
    const Size size = Size::of(whole.variables[variable.number]);
    holds = min(holds, min(at_most(variable.low, size), at_most(size, variable.high)));
  }
  // Outside this part's ranges, what was simplified by them may have any value.
  for (const Size& condition : assumed) holds = min(holds, less(0, whole.own(condition)));
  return holds;
}

std::vector<SizePart> split(const SizePart& part, const Size& condition) {
  std::vector<SizePart> parts = pieces(part, condition);
  std::erase_if(parts, [](const SizePart& piece) { return !piece.example(); });
  return parts;
}

}  // namespace tilesmith
