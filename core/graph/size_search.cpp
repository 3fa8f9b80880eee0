#include "graph/size_search.h"

#include <algorithm>
#include <set>

#include "compute/affine.h"

namespace tilesmith {
namespace {

using Kind = SizeStep::Kind;
using Box = std::vector<Interval>;  // by variable

// A few tenths of a second.
constexpr int64_t kMostSteps = int64_t{1} << 25;
constexpr int64_t kUnbounded = int64_t{1} << 62;
constexpr Interval kAnyValue = {-kUnbounded, kUnbounded};

Interval spanning(std::initializer_list<__int128> values) {
  const auto [low, high] = std::minmax(values);
  if (low <= -kUnbounded || high >= kUnbounded) return kAnyValue;
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

Interval combined(Kind kind, Interval a, Interval b) {
  const __int128 low = a.low;
  const __int128 high = a.high;
  if (kind == Kind::Min) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (kind == Kind::Max) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (std::min(a.low, b.low) <= -kUnbounded || std::max(a.high, b.high) >= kUnbounded) return kAnyValue;
  if (kind == Kind::Add) return spanning({low + b.low, high + b.high});
  if (kind == Kind::Multiply) return spanning({low * b.low, low * b.high, high * b.low, high * b.high});
  const auto quotient = [](int64_t x, int64_t y) { return combine_sizes(Kind::Divide, x, y); };
  const int64_t least = std::min(std::max<int64_t>(b.low, 1), b.high);
  return spanning({quotient(a.low, b.low), quotient(a.low, least), quotient(a.low, b.high), quotient(a.high, least),
                   quotient(a.high, b.high)});
}

struct Condition {
  Size formula;
  std::vector<SizeStep> steps = formula.steps();
  std::vector<SizeVariable> variables = formula.variables();
};

class Search {
 public:
  // `preferred` may be too short: the other variables then prefer their typical values.
  Search(const std::vector<Size>& conditions, const SizeValues& preferred) : values_(preferred) {
    for (const int64_t value : preferred) box_.push_back({value, value});
    for (const Size& condition : conditions) {
      for (const SizeVariable& variable : conditions_.emplace_back(Condition{condition}).variables) {
        const auto number = static_cast<size_t>(variable.number);
        box_.resize(std::max(box_.size(), number + 1));
        values_.resize(box_.size());
        box_[number] = {variable.low, variable.high};
        if (number >= preferred.size()) values_[number] = variable.typical;
      }
    }
  }

  bool find() {
    if (std::ranges::all_of(conditions_, [&](const Condition& each) { return each.formula.at(values_) == 1; })) {
      return true;
    }
    std::vector<const Condition*> open;
    for (const Condition& condition : conditions_) open.push_back(&condition);
    return descend(open);
  }

  // Of the first condition. `last` is its value before the box.
  bool add_turns(size_t most, std::optional<bool>& last, std::vector<int64_t>& points) {
    Interval& range = box_[conditions_[0].variables[0].number];
    const Interval whole = range;
    if (const std::optional<bool> value = truth(conditions_[0])) {
      if (last && last != value) points.push_back(whole.low);
      last = value;
      return points.size() <= most;
    }
    if (gave_up()) return false;
    const int64_t middle = whole.low + (whole.high - whole.low) / 2;
    range = {whole.low, middle};
    if (!add_turns(most, last, points)) return false;
    range = {middle + 1, whole.high};
    return add_turns(most, last, points);
  }

  bool gave_up() const { return steps_ > kMostSteps; }
  const SizeValues& values() const { return values_; }

 private:
  int64_t width(const SizeVariable& variable) const { return box_[variable.number].high - box_[variable.number].low; }

  int64_t open_variables(const Condition& condition) const {
    return std::ranges::count_if(condition.variables, [&](const SizeVariable& each) { return width(each) > 0; });
  }

  // Its value, if it has only one in the box.
  std::optional<bool> truth(const Condition& condition) {
    steps_ += std::ssize(condition.steps);
    stack_.clear();
    for (const SizeStep& step : condition.steps) {
      if (step.kind == Kind::Constant || step.kind == Kind::Variable) {
        stack_.push_back(step.kind == Kind::Constant ? Interval{step.value, step.value} : box_[step.value]);
        continue;
      }
      const Interval second = stack_.back();
      stack_.pop_back();
      stack_.back() = combined(step.kind, stack_.back(), second);
    }
    if (stack_[0].low >= 1 || stack_[0].high <= 0) return stack_[0].low >= 1;
    if (open_variables(condition) > 0) return std::nullopt;
    return condition.formula.at(nearest()) == 1;
  }

  SizeValues nearest() const {
    SizeValues values = values_;
    for (size_t v = 0; v < values.size(); ++v) values[v] = std::clamp(values[v], box_[v].low, box_[v].high);
    return values;
  }

  bool descend(const std::vector<const Condition*>& conditions) {
    std::vector<const Condition*> open;
    for (const Condition* condition : conditions) {
      const std::optional<bool> value = truth(*condition);
      if (value == false) return false;
      if (!value) open.push_back(condition);
    }
    if (open.empty()) {
      values_ = nearest();
      return true;
    }
    if (gave_up()) return false;
    const Condition* next = std::ranges::min(open, {}, [&](const Condition* each) { return open_variables(*each); });
    const int variable =
        std::ranges::max_element(next->variables, {}, [&](const SizeVariable& each) { return width(each); })->number;
    const Interval whole = box_[variable];
    const int64_t middle = whole.low + (whole.high - whole.low) / 2;
    const bool prefers_lower = values_[variable] <= middle;
    for (const bool lower : {prefers_lower, !prefers_lower}) {
      box_[variable] = lower ? Interval{whole.low, middle} : Interval{middle + 1, whole.high};
      if (descend(open)) return true;
    }
    box_[variable] = whole;
    return false;
  }

  std::vector<Condition> conditions_;
  Box box_;
  SizeValues values_;
  std::vector<Interval> stack_;
  int64_t steps_ = 0;
};

// Takes the first condition out of the list, with all that share a variable with it, directly or through others.
std::vector<Size> take_group(std::vector<Size>& conditions) {
  std::vector<Size> group = {conditions.front()};
  conditions.erase(conditions.begin());
  std::set<int> numbers;
  for (size_t next = 0; next < group.size(); ++next) {
    const size_t known = numbers.size();
    for (const SizeVariable& variable : group[next].variables()) numbers.insert(variable.number);
    if (numbers.size() == known) continue;
    std::erase_if(conditions, [&](const Size& condition) {
      const auto is_shared = [&](const SizeVariable& variable) { return numbers.contains(variable.number); };
      if (std::ranges::none_of(condition.variables(), is_shared)) return false;
      group.push_back(condition);
      return true;
    });
  }
  return group;
}

}  // namespace

std::optional<SizeValues> find_sizes(const std::vector<Size>& conditions, SizeValues preferred) {
  for (std::vector<Size> rest = conditions; !rest.empty();) {
    Search search(take_group(rest), preferred);
    if (!search.find()) return std::nullopt;
    preferred = search.values();
  }
  return preferred;
}

bool follows(const Size& condition, const std::vector<Size>& facts) {
  if (condition.is_fixed()) return always(condition);
  if (std::ranges::find(facts, condition) != facts.end()) return true;
  std::vector<Size> conditions = {1 - condition};
  conditions.insert(conditions.end(), facts.begin(), facts.end());
  Search counterexample(take_group(conditions), {});
  return !counterexample.find() && !counterexample.gave_up();
}

std::optional<std::vector<int64_t>> turning_points(const Size& condition, size_t most) {
  if (condition.variables().size() != 1) return std::nullopt;
  std::optional<bool> last;
  std::vector<int64_t> points;
  return Search({condition}, {}).add_turns(most, last, points) ? std::optional(points) : std::nullopt;
}

}  // namespace tilesmith
