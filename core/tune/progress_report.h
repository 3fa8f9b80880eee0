// Keeps a run's TuneProgress up to date, and tells the listener. Tasks are numbered in the order in which they were
// added.
#pragma once

#include <string>
#include <vector>

#include "tune/budget.h"
#include "tune/run_clock.h"
#include "tune/task_tuner.h"
#include "tune/tuner.h"

namespace tilesmith {

class ProgressReport {
 public:
  // All that it refers to outlives it.
  ProgressReport(RunId run, const RunClock& clock, const Budget& budget, const TuneListener& listener);

  const TuneProgress& progress() const { return progress_; }
  const TaskProgress& task(size_t i) const { return progress_.tasks[i]; }
  Spent spent() const { return {clock_.seconds(), progress_.trials}; }
  int failures_in_a_row() const { return failures_in_a_row_; }  // over all tasks
  const std::string& last_failure() const { return last_failure_; }

  void add_task(const TaskTuner& tuner, TaskState state);
  void set_state(size_t i, TaskState state) { progress_.tasks[i].state = state; }
  void set_standing(size_t i, const Standing& standing) { progress_.tasks[i].standing = standing; }
  void set_refusals(size_t i, const RefusalCounts& refusals) { progress_.tasks[i].refusals = refusals; }
  void add_search_seconds(double seconds) { progress_.search_seconds += seconds; }
  // Counts a round's trials, and logs its new bests and failures.
  void add_round(size_t i, const Round& round, const Standing& standing);

  // These call the listener.
  void say(const std::string& message) const;
  void publish();
  void enter(TunePhase phase);
  void end(TuneEnd end);

 private:
  void note_disturbance(const Round& round);
  void add_trial(const TaskProgress& task, const Trial& trial);

  const RunClock& clock_;
  const Budget& budget_;
  const TuneListener& listener_;
  TuneProgress progress_;
  std::vector<double> analytic_ms_;  // by task: stands in until it has a time
  int64_t timed_trials_ = 0;         // of the search
  int64_t disturbed_trials_ = 0;
  int failures_in_a_row_ = 0;
  std::string last_failure_;
};

}  // namespace tilesmith
