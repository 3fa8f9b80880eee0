#include "tasks/control_plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "compute/varying.h"
#include "graph/size_search.h"

namespace tilesmith {
namespace {

using Kind = SizeStep::Kind;

// As for the model's own variables, they lean upwards, where the time goes.
constexpr std::array kPlaces = {0.4, 0.65, 0.9};

size_t case_of(const Program& program, std::span<const int64_t> values) {
  const auto holds = [&](const ProgramCase& one) { return one.when.at(values) != 0; };
  const auto found = std::ranges::find_if(program.cases, holds);
  return found != program.cases.end() ? found - program.cases.begin() : 0;
}

size_t value_count(const Program& program) { return program.variables.size() + program.control->inner_count; }

struct Span {
  Size low, high;
};

Span combined(Kind kind, const Span& a, const Span& b) {
  if (kind == Kind::Add) return {a.low + b.low, a.high + b.high};
  if (kind == Kind::Min) return {min(a.low, b.low), min(a.high, b.high)};
  if (kind == Kind::Max) return {max(a.low, b.low), max(a.high, b.high)};
  if (kind == Kind::Divide) {
    if (b.low == b.high) return {floor_div(a.low, b.low), floor_div(a.high, b.low)};
    return {min(a.low, 0), max(a.high, 0)};
  }
  if (a.low.low() >= 0 && b.low.low() >= 0) return {a.low * b.low, a.high * b.high};
  const Size corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
  return {min(min(corners[0], corners[1]), min(corners[2], corners[3])),
          max(max(corners[0], corners[1]), max(corners[2], corners[3]))};
}

// Interval arithmetic whose ends are formulas.
Size most_by_steps(const Program& program, int size_case, const Size& size) {
  std::map<int, Span> spans;
  for (const SizeVariable& variable : size.variables()) {
    const Size own = Size::of(variable);
    spans[variable.number] =
        !has_inner_variable(program, own)
            ? Span{own, own}
            : Span{variable.low, most_of(program, size_case, inner_variable(program, size_case, variable.number).most)};
  }
  std::vector<Span> stack;
  for (const auto [kind, value] : size.steps()) {
    if (kind == Kind::Constant || kind == Kind::Variable) {
      stack.push_back(kind == Kind::Constant ? Span{value, value} : spans.at(static_cast<int>(value)));
      continue;
    }
    const Span second = stack.back();
    stack.pop_back();
    stack.back() = combined(kind, stack.back(), second);
  }
  return stack.back().high;
}

void follow_usual(const CaseControl& control, SizeValues& values, bool (*applies)(const InnerVariable&)) {
  for (const InnerVariable& inner : control.variables) {
    int64_t& value = values[inner.variable.number];
    if (inner.usual && applies(inner)) value = inner.usual->at(values);
    value = std::clamp(value, inner.variable.low, inner.variable.high);
  }
}

}  // namespace

std::vector<Argument> ProgramBlock::action_tensors() const {
  if (const auto* read = std::get_if<action::Read>(&action)) return {read->source};
  const auto* routine = std::get_if<action::Routine>(&action);
  return routine != nullptr ? routine->tensors : std::vector<Argument>();
}

bool has_inner_variable(const Program& program, const Size& size) {
  return program.control && !size.is_fixed() && size.variables().back().number >= std::ssize(program.variables);
}

const InnerVariable& inner_variable(const Program& program, int size_case, int number) {
  return program.control->cases.at(size_case).variables.at(number - program.variables.size());
}

bool data_decides_outputs(const Program& program) {
  const auto is_open = [&](const Dims& shape) {
    return std::ranges::any_of(shape, [&](const Size& size) { return has_inner_variable(program, size); });
  };
  return std::ranges::any_of(program.outputs, [&](BufferId id) { return is_open(program.buffer(id).dims()); }) ||
         std::ranges::any_of(program.cases,
                             [&](const auto& one) { return std::ranges::any_of(one.output_shapes, is_open); });
}

Size most_of(const Program& program, int size_case, const Size& size) {
  if (!has_inner_variable(program, size)) return size;
  try {
    return max(min(most_by_steps(program, size_case, size), size.high()), 0);
  } catch (const UserError&) {  // a formula overflows, or is too long
    return size.high();
  }
}

SizeValues with_inner_sizes(const Program& program, std::span<const int64_t> own, double place) {
  SizeValues values(own.begin(), own.end());
  if (!program.control || values.size() >= value_count(program)) return values;
  const CaseControl& control = program.control->cases.at(case_of(program, values));
  values.resize(value_count(program));
  for (const auto& inner : control.variables) {
    const auto most = static_cast<double>(std::max<int64_t>(inner.most.at(values), 0));
    const int64_t guess = inner.usual ? inner.usual->at(values) : std::llround(std::ceil(std::pow(most, place)));
    values[inner.variable.number] = std::clamp(guess, inner.variable.low, inner.variable.high);
  }
  if (control.blocks.empty()) return values;
  std::vector<Size> facts;
  for (const Size& fact : control.blocks.back().facts) {
    facts.push_back(fact.substitute([&](const SizeVariable& variable) {
      return variable.number < std::ssize(program.variables) ? values[variable.number] : Size::of(variable);
    }));
  }
  std::erase_if(facts, [](const Size& fact) { return fact.is_fixed(); });
  SizeValues fitting = find_sizes(facts, values).value_or(values);
  follow_usual(control, fitting, [](const InnerVariable& inner) { return inner.kind == InnerVariable::Kind::Total; });
  return fitting;
}

std::vector<SizeValues> with_typical_inner_sizes(const Program& program, std::vector<SizeValues> runs) {
  std::ranges::stable_sort(runs, {}, [](const SizeValues& run) {
    double product = 1;
    for (const int64_t value : run) product *= static_cast<double>(value + 1);
    return product;
  });
  std::set<SizeValues> found;
  for (size_t rank = 0; rank < runs.size(); ++rank) {
    for (size_t level = 0; level < kPlaces.size(); ++level) {
      // Where the inputs have enough sizes, what data decides is taken to rise with them.
      if (runs.size() >= kPlaces.size() && level != rank * kPlaces.size() / runs.size()) continue;
      found.insert(with_inner_sizes(program, runs[rank], kPlaces[level]));
    }
  }
  return {found.begin(), found.end()};
}

SizeValues observed_sizes(const Program& program, SizeValues left) {
  check(left.size() == value_count(program), "a run gives each variable a value");
  follow_usual(program.control->cases.at(case_of(program, left)), left,
               [](const InnerVariable& inner) { return inner.kind == InnerVariable::Kind::Counter; });
  return left;
}

int64_t times_called(const Program& program, const Call& call, const SizeValues& sizes) {
  if (call.when.at(sizes) == 0) return 0;
  if (!program.control) return 1;
  const ProgramBlock& block = program.control->cases.at(call.size_case).blocks.at(call.block);
  if (!std::ranges::all_of(block.facts, [&](const Size& fact) { return fact.at(sizes) != 0; })) return 0;
  const int64_t trips = block.trips.at(sizes);
  return sizes == program.control->observed ? trips * block.taken.at(sizes) : std::max<int64_t>(trips, 1);
}

SizeValues sizes_for_task(const Program& program, const Call& call, SizeValues sizes) {
  if (call.shift == 0) return sizes;
  const int number = size_variables(program.task(call.task).dag).at(0).number;
  sizes.at(number) = sizes.at(number + call.shift);
  return sizes;
}

std::optional<InnerVariable> driving_size(const Program& program) {
  std::optional<InnerVariable> driving;
  std::pair<int64_t, int64_t> largest;
  for (const Call& call : program.control ? program.calls : std::vector<Call>()) {
    for (const Argument& argument : call.arguments) {
      const Buffer& buffer = program.buffer(argument.buffer);
      if (buffer.kind != Buffer::Kind::Temporary || buffer.bytes() < largest.first) continue;
      for (const SizeVariable& variable : (count_of(buffer.dims()) + argument.varying).variables()) {
        if (variable.number < std::ssize(program.variables) || std::pair(buffer.bytes(), variable.high) <= largest)
          continue;
        const InnerVariable& inner = inner_variable(program, call.size_case, variable.number);
        const bool follows_model = inner.kind == InnerVariable::Kind::Counter && !inner.is_bounded;
        if (follows_model || variable.high >= kLargestSizeVariable) continue;
        largest = {buffer.bytes(), variable.high};
        driving = inner;
      }
    }
  }
  return driving;
}

}  // namespace tilesmith
