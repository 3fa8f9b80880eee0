#include "tasks/typical_runs.h"

#include <algorithm>
#include <optional>
#include <random>
#include <set>

#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

constexpr size_t kMostRuns = 48;
constexpr int64_t kFarthestMove = 1 << 13;

using Choices = std::vector<std::vector<int64_t>>;  // by variable

// All of them if they are few. Otherwise the variables rise together through their values, and the rest are drawn.
std::set<SizeValues> combinations(const Choices& choices) {
  size_t count = 1;
  size_t longest = 1;
  for (const auto& values : choices) {
    count = std::min(count * values.size(), kMostRuns + 1);
    longest = std::max(longest, values.size());
  }
  std::set<SizeValues> runs;
  const auto add = [&](const auto& position_among) {
    SizeValues run;
    for (const auto& values : choices) run.push_back(values[position_among(values.size())]);
    runs.insert(std::move(run));
  };
  const size_t steps = std::min(longest, kMostRuns);
  for (size_t step = 0; step < steps; ++step) {
    add([&](size_t size) { return step * (size - 1) / std::max<size_t>(steps - 1, 1); });
  }
  std::mt19937_64 random;
  while (runs.size() < std::min(count, kMostRuns)) add([&](size_t size) { return random() % size; });
  return runs;
}

// The first condition that keeps a program from a run.
struct Obstacle {
  Size needed;
  size_t passed = 0;  // how many came before it
};

std::optional<Obstacle> obstacle(const Program& program, const SizeValues& run) {
  const auto own = std::ranges::find_if(program.cases, [&](const ProgramCase& one) { return one.when.at(run) != 0; });
  if (own == program.cases.end()) return Obstacle{program.cases.front().when};
  for (size_t i = 0; i < own->checks.size(); ++i) {
    const Size& holds = own->checks[i].holds;
    if (never(holds)) return Obstacle{1 - own->when};
    if (holds.at(run) == 0) return Obstacle{holds, i + 1};
  }
  return std::nullopt;
}

// The least change of one variable that gets a run further.
std::optional<SizeValues> past_obstacle(const Program& program, const SizeValues& run, const Obstacle& before) {
  const std::vector<SizeVariable> variables = before.needed.variables();
  SizeValues moved = run;
  for (int64_t distance = 1; distance <= kFarthestMove; ++distance) {
    for (const SizeVariable& variable : variables) {
      const SizeVariable& whole = program.variables.at(variable.number);
      for (const int64_t value : {run[variable.number] + distance, run[variable.number] - distance}) {
        moved[variable.number] = value;
        // A run with nothing in it would stand for no work.
        if (value < std::max<int64_t>(whole.low, 1) || value > whole.high || before.needed.at(moved) == 0) continue;
        const std::optional<Obstacle> after = obstacle(program, moved);
        if (!after || after->passed > before.passed) return moved;
      }
      moved[variable.number] = run[variable.number];
    }
  }
  return std::nullopt;
}

std::optional<SizeValues> nearest_taken(const Program& program, std::optional<SizeValues> run) {
  while (run) {
    const std::optional<Obstacle> next = obstacle(program, *run);
    if (!next) break;
    run = past_obstacle(program, *run, *next);
  }
  return run;
}

}  // namespace

std::vector<SizeValues> typical_runs(const Program& program, const Choices& values,
                                     const std::vector<SizeValues>& examples) {
  if (program.variables.empty()) return {SizeValues()};
  Choices choices;
  for (const SizeVariable& variable : program.variables) {
    std::set<int64_t> own;
    for (const int64_t value : values.at(variable.number)) own.insert(std::clamp(value, variable.low, variable.high));
    if (own.empty()) own.insert(variable.typical);
    choices.emplace_back(own.begin(), own.end());
  }
  std::set<SizeValues> runs;
  for (const SizeValues& wanted : combinations(choices)) {
    if (std::optional<SizeValues> run = nearest_taken(program, wanted)) runs.insert(*std::move(run));
  }
  if (!runs.empty()) return {runs.begin(), runs.end()};
  std::vector<SizeValues> taken = examples;
  std::erase_if(taken, [&](const SizeValues& example) { return !case_at(program, example); });
  return taken;
}

}  // namespace tilesmith
