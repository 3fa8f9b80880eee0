// A schedule while rules are making it. A rule reads the state, asks for decisions and applies steps.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "schedule/state.h"
#include "target/target.h"

namespace tilesmith {

// Choices as they are stored. Names are "STAGE.DECISION", where STAGE is a number.
using Choices = std::map<std::string, int64_t>;

enum class DecisionKind;  // those of the built-in rules

// Tells a schedule's decisions apart.
struct DecisionKey {
  StageId stage;
  DecisionKind kind{};
  int number = 0;     // the axis or tensor, for a kind that is decided for each
  std::string label;  // the name of a decision that is of no built-in kind
  auto operator<=>(const DecisionKey&) const = default;
};

struct Decision {
  std::string name;
  StageId stage;
  std::vector<int64_t> options;  // ascending
  int64_t preferred = 0;
  int64_t chosen = 0;
  DecisionKey key;
};

struct RefusedStep {
  Step step;
  std::string reason;
};

// An algorithm that a stage could have, for larger constants.
struct WeightTrade {
  StageId stage;
  double added_bytes = 0;
  double saved_cycles = 0;
};

class Sketch {
 public:
  // Returns one of the decision's options.
  using Chooser = std::function<int64_t(const Decision&)>;

  Sketch(Dag dag, Target target)
      : state_(initial_state(std::move(dag))),
        target_(std::move(target)),
        allows_winograd_(!state_.dag.needs_exact_sums) {}

  void set_chooser(Chooser chooser) { chooser_ = std::move(chooser); }
  void forbid_winograd() { allows_winograd_ = false; }
  bool allows_winograd() const { return allows_winograd_; }
  const State& state() const { return state_; }
  const Steps& steps() const { return steps_; }
  const Target& target() const { return target_; }
  const std::vector<Decision>& decisions() const { return decisions_; }
  const std::vector<RefusedStep>& refusals() const { return refusals_; }

  // `preferred` is an option too. A stage that is computed ahead of time always gets it.
  int64_t choose(StageId stage, std::string_view name, std::vector<int64_t> options, int64_t preferred);
  bool choose(StageId stage, std::string_view name, bool preferred) {
    return choose(stage, name, {0, 1}, preferred) != 0;
  }

  // The same, for a built-in kind of decision.
  int64_t decide(DecisionKey key, std::vector<int64_t> options, int64_t preferred);
  bool decide(DecisionKey key, bool preferred) { return decide(std::move(key), {0, 1}, preferred) != 0; }

  // A step that is refused is left out, and joins refusals().
  bool apply(Step step);

  // Whether what is left of Dag::spare_bytes pays for it. Either way it joins trades().
  bool affords(const WeightTrade& trade);
  void spend(double bytes) { spent_bytes_ += bytes; }
  const std::vector<WeightTrade>& trades() const { return trades_; }

 private:
  State state_;
  Steps steps_;
  Target target_;
  Chooser chooser_;
  std::vector<Decision> decisions_;
  std::vector<RefusedStep> refusals_;
  bool allows_winograd_;
  std::vector<WeightTrade> trades_;
  double spent_bytes_ = 0;
};

// A rule is offered each stage at the root, last first, once inlining is over. It returns true if it has arranged the
// stage's loops, and false to leave the stage to the next rule.
using Rule = std::function<bool(Sketch&, StageId)>;

// Sizes that cut `count` into about 1, 2, 3, 4, 6, 8, 12, ... equal parts, descending.
std::vector<int64_t> part_sizes(int64_t count);

}  // namespace tilesmith
