#include "deploy/size_survey.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <set>

#include "compute/varying.h"
#include "tasks/control_plan.h"
#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

constexpr int64_t kSmallValues = 10;  // from the low end of each range
constexpr int kRandomPoints = 2000;
constexpr int64_t kLongestSweep = 1 << 14;
constexpr size_t kMostListedStretches = 6;

// The values to try, in order, for each variable.
using Candidates = std::vector<std::vector<int64_t>>;

Candidates candidates_of(const Program& program) {
  std::set<Size, Size::Before> conditions;
  for (const ProgramCase& part : program.cases) {
    conditions.insert(part.when);
    for (const SizeCheck& condition : part.checks) conditions.insert(condition.holds);
  }
  for (const Call& call : program.calls) conditions.insert(call.when);
  std::set<int64_t> marks;
  for (int64_t power = 1; power <= kLargestSizeVariable; power *= 2) marks.insert({power, 3 * power});
  for (const Size& condition : conditions) {
    for (const SizeStep& step : condition.steps()) {
      const bool is_mark = step.kind == SizeStep::Kind::Constant && step.value > -kLargestSizeVariable &&
                           step.value < kLargestSizeVariable;
      if (is_mark) marks.insert(std::abs(step.value));
    }
  }
  Candidates candidates;
  for (const SizeVariable& variable : program.variables) {
    std::set<int64_t> values{variable.high};
    for (int64_t step = 0; step < kSmallValues; ++step) values.insert(variable.low + step);
    for (const int64_t mark : marks) values.insert({mark - 1, mark, mark + 1});
    for (const SizeValues& typical : program.typical) values.insert(typical[variable.number]);
    candidates.emplace_back(values.lower_bound(variable.low), values.upper_bound(variable.high));
  }
  return candidates;
}

double magnitude(const SizeValues& sizes) {
  double product = 1;
  for (const int64_t value : sizes) product *= static_cast<double>(value + 1);
  return product;
}

// The smallest come first.
std::vector<SizeValues> sample_of(const Program& program, const Candidates& candidates) {
  std::set<SizeValues> points(program.typical.begin(), program.typical.end());
  const SizeValues usual = usual_sizes(program);
  SizeValues least, most;
  for (const SizeVariable& variable : program.variables) least.push_back(variable.low), most.push_back(variable.high);
  for (const SizeValues& base : {usual, least, most}) {
    for (size_t number = 0; number < base.size(); ++number) {
      SizeValues point = base;
      for (const int64_t value : candidates[number]) point[number] = value, points.insert(point);
    }
  }
  for (const Task& task : program.tasks) {
    SizeValues point = usual;
    for (const SizeVariable& variable : size_variables(task.dag)) point.at(variable.number) = variable.typical;
    points.insert(point);
  }
  std::mt19937_64 random(1);
  for (int count = 0; count < kRandomPoints; ++count) {
    SizeValues point;
    for (const std::vector<int64_t>& values : candidates) point.push_back(values[random() % values.size()]);
    points.insert(point);
  }
  std::vector<SizeValues> sample(points.begin(), points.end());
  std::ranges::stable_sort(sample, {}, magnitude);
  return sample;
}

// Lowers one size after another, for as long as `holds` does.
SizeValues lowered(SizeValues sizes, const Candidates& candidates,
                   const std::function<bool(const SizeValues&)>& holds) {
  for (size_t number = 0; number < sizes.size(); ++number) {
    const int64_t before = sizes[number];
    const auto first = std::ranges::find_if(candidates[number], [&](int64_t value) {
      sizes[number] = std::min(value, before);
      return value >= before || holds(sizes);
    });
    sizes[number] = first == candidates[number].end() ? before : std::min(*first, before);
  }
  return sizes;
}

struct Objection {
  std::string reason;
  Size condition;  // on which it turns
};

std::optional<Objection> objection_at(const Program& program, const SizeValues& sizes) {
  for (const ProgramCase& part : program.cases) {
    if (part.when.at(sizes) == 0) continue;
    for (const SizeCheck& condition : part.checks) {
      if (condition.holds.at(sizes) == 0) {
        return Objection{condition.text, condition.holds.is_fixed() ? part.when : condition.holds};
      }
    }
    return std::nullopt;
  }
  return Objection{"the model does not work at these sizes", 0};
}

// "32 to 960 in steps of 32", or "1 to 3, 5, 8 to 9, ...".
std::string values_text(const std::vector<int64_t>& values) {
  const int64_t step = values.size() > 3 ? values[1] - values[0] : 1;
  if (step > 1 &&
      std::ranges::adjacent_find(values, [&](int64_t a, int64_t b) { return b - a != step; }) == values.end()) {
    return fmt::format("{} to {} in steps of {}", values.front(), values.back(), step);
  }
  std::vector<std::string> stretches;
  for (auto first = values.begin(); first != values.end();) {
    if (stretches.size() == kMostListedStretches) return fmt::format("{}, ...", fmt::join(stretches, ", "));
    auto last = first;
    while (last + 1 != values.end() && last[1] == *last + 1) ++last;
    stretches.push_back(first == last ? fmt::format("{}", *first) : fmt::format("{} to {}", *first, *last));
    first = last + 1;
  }
  return fmt::format("{}", fmt::join(stretches, ", "));
}

// What a variable can be while the others are as usual. Empty if that is anything.
std::string taken_text(const Program& program, const SizeVariable& variable) {
  SizeValues sizes = usual_sizes(program);
  const int64_t last = std::min(variable.high, variable.low + kLongestSweep);
  std::vector<int64_t> taken;
  for (int64_t value = variable.low; value <= last; ++value) {
    sizes[variable.number] = value;
    if (!objection_at(program, sizes)) taken.push_back(value);
  }
  if (taken.empty() || std::ssize(taken) > last - variable.low) return {};
  return fmt::format("{} can be {}{}", variable.name, values_text(taken),
                     last < variable.high ? fmt::format(" (of the values up to {})", last) : "");
}

// All of a program with control that the inputs' sizes decide.
Program without_inner_sizes(const Program& program) {
  Program outer{.variables = program.variables, .cases = program.cases, .typical = program.typical};
  for (SizeValues& sizes : outer.typical) sizes.resize(program.variables.size());
  for (const Call& call : program.calls) {
    outer.calls.push_back(
        {.size_case = call.size_case, .when = has_inner_variable(program, call.when) ? 1 : call.when});
  }
  return outer;
}

}  // namespace

std::vector<SizeValues> telling_sizes(const Program& program) {
  if (program.control) {
    std::vector<SizeValues> found = telling_sizes(without_inner_sizes(program));
    for (SizeValues& sizes : found) sizes = with_inner_sizes(program, sizes);
    return found;
  }
  if (program.variables.empty()) return {SizeValues()};
  const Candidates candidates = candidates_of(program);
  std::vector<std::pair<SizeValues, int>> taken;
  for (SizeValues& sizes : sample_of(program, candidates)) {
    if (const Result<int> part = case_at(program, sizes)) taken.emplace_back(std::move(sizes), *part);
  }
  std::vector<std::set<Size, Size::Before>> regimes(program.cases.size());
  for (const Call& call : program.calls) regimes.at(call.size_case).insert(call.when);
  std::set<SizeValues> found(program.typical.begin(), program.typical.end());
  for (int part = 0; part < std::ssize(regimes); ++part) {
    for (const Size& when : regimes[part]) {
      const auto first = std::ranges::find_if(
          taken, [&](const auto& point) { return point.second == part && when.at(point.first) != 0; });
      if (first == taken.end()) continue;
      found.insert(lowered(first->first, candidates, [&](const SizeValues& sizes) {
        const Result<int> other = case_at(program, sizes);
        return other && *other == part && when.at(sizes) != 0;
      }));
    }
  }
  std::vector<SizeValues> result(found.begin(), found.end());
  std::ranges::stable_sort(result, {}, magnitude);
  return result;
}

std::vector<RefusedSizes> refused_sizes(const Program& program) {
  if (program.control) return refused_sizes(without_inner_sizes(program));
  if (program.variables.empty()) return {};
  std::vector<RefusedSizes> refused;
  std::map<int, std::string> taken;
  for (const SizeValues& sizes : sample_of(program, candidates_of(program))) {
    const std::optional<Objection> objection = objection_at(program, sizes);
    if (!objection || std::ranges::count(refused, objection->reason, &RefusedSizes::reason) > 0) continue;
    std::vector<std::string> parts;
    for (const SizeVariable& variable : objection->condition.variables()) {
      const auto [known, is_new] = taken.try_emplace(variable.number);
      if (is_new) known->second = taken_text(program, program.variables[variable.number]);
      if (!known->second.empty()) parts.push_back(known->second);
    }
    std::string text =
        fmt::format("Sizes such as {} get status 10: {}.", sizes_text(program, sizes), objection->reason);
    if (!parts.empty()) {
      const bool has_others = program.variables.size() > 1;
      text += fmt::format(" {}, {}.", has_others ? "From " + sizes_text(program, usual_sizes(program)) : "In all",
                          fmt::join(parts, ", or "));
    }
    refused.push_back({objection->reason, sizes, std::move(text)});
  }
  return refused;
}

double flops_at(const Program& program, const SizeValues& sizes) {
  double flops = 0;
  const SizedProgram sized = program_at(program, sizes);
  for (const Task& task : sized.program.tasks) flops += task.dag.flops() * static_cast<double>(task.weight);
  return flops;
}

}  // namespace tilesmith
