// Decides each round of a run's search: which task, how many trials and in which mode, and when patience has run out.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "tune/budget.h"
#include "tune/scheduler.h"
#include "tune/task_tuner.h"
#include "tune/tuner.h"

namespace tilesmith {

struct RoundPlan {
  size_t task = 0;
  int64_t trials = 0;
  SearchPolicy::Mode mode = SearchPolicy::Mode::Evolve;
};

class RoundPlanner {
 public:
  // All that it refers to outlives it. `tuners` follows `progress.tasks`.
  RoundPlanner(const std::deque<TaskTuner>& tuners, const TuneProgress& progress, const TuneOptions& options,
               const Budget& budget, const Measurer& measurer);

  // Counts earlier calls' trials as rounds. `ceilings` may be zero.
  void start(const Ceilings& ceilings);
  // None if no task is waiting.
  std::optional<RoundPlan> next();
  void finish_round(size_t task, const Round& round);
  // A task's stored times have all been multiplied.
  void rescale(size_t task, double factor);

  bool out_of_patience() const;
  bool out_of_patience(size_t task) const;

 private:
  void set_floors();
  int64_t round_size(size_t task) const;
  SearchPolicy::Mode mode_of(size_t task) const;

  const std::deque<TaskTuner>& tuners_;
  const TuneProgress& progress_;
  const TuneOptions& options_;
  const Budget& budget_;
  const Measurer& measurer_;
  Ceilings ceilings_;
  std::vector<ScheduledTask> schedule_;
  std::vector<int64_t> idle_trials_;  // by task, since its last new best
  int64_t all_idle_trials_ = 0;
};

}  // namespace tilesmith
