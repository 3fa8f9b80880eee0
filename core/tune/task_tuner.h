// One task's part of a run: its search, fed with what the recorder measures and with what the store already holds.
#pragma once

#include <stop_token>
#include <vector>

#include "search/policy.h"
#include "tune/heirlooms.h"
#include "tune/history.h"
#include "tune/options.h"
#include "tune/recorder.h"

namespace tilesmith {

struct Round {
  std::vector<Trial> trials;
  std::optional<Picks> winning_changes;  // if there is a new best: how it differs from the last
  bool exhausted = false;                // the search finds nothing new
  std::string failure;                   // the task cannot be tuned, for this reason
  std::string heirloom;                  // if it timed an inherited schedule: whose
  double search_seconds = 0;
  bool busy = false;  // the machine disturbed its timings
};

// The trials that come before a task's search, in their order.
enum class Groundwork { Heirlooms, Default };

class TaskTuner {
 public:
  TaskTuner(const Task& task, bool cold_weights, const std::optional<Inheritance>& inheritance,
            const TuneOptions& options, const TrialRecorder::Run& run, CostModel& model);

  const Task& task() const { return recorder_.subject().task; }
  bool cold_weights() const { return recorder_.subject().cold_weights; }
  const Signature& signature() const { return signature_; }
  const TrialRecorder& recorder() const { return recorder_; }
  const SearchPolicy& policy() const { return policy_; }
  double default_analytic_ms() const { return policy_.default_schedule().features.analytic_ms; }
  double roofline_ms(const Ceilings& ceilings) const;

  bool lacks(Groundwork groundwork) const;
  Round measure(Groundwork groundwork, const std::stop_token& stop);  // one trial
  Round search(size_t count, SearchPolicy::Mode mode, const std::stop_token& stop);

  void learn_from(const Precedent& precedent);
  // `changes` have just made a new best for the other task.
  void learn_from(const TaskTuner& other, const Picks& changes, bool whole_schedule);

  // The best, the default, and then the best from before this run.
  std::vector<TrialId> finalists() const;
  // This run's next fastest trials, which may win among other neighbours. The fastest of each structure come first.
  std::vector<TrialId> rivals(size_t most) const;
  // The scale of a task's times comes from its first trial, which had one moment's luck. So the run that made that
  // trial may correct it either way. A later run only lowers it, since a disturbance never makes a time shorter.
  bool sets_the_scale() const { return sets_the_scale_; }
  // Returns whether it did.
  bool rescale(double factor);

 private:
  Round measure_heirloom(const std::stop_token& stop);
  Round measure_default(const std::stop_token& stop);
  void catch_up();
  void digest(const std::vector<Proposal>& proposals, BatchOutcome outcome, const Standing& before, Round& round);
  void count_failures(const std::string& incumbent_failure, Round& round);

  TrialRecorder::Run run_;
  CostModel& model_;
  Platform platform_;
  Standing at_start_;
  bool sets_the_scale_;
  SearchPolicy policy_;
  TrialRecorder recorder_;
  Heirlooms heirlooms_;
  Signature signature_;

  TrialId last_read_;
  int failures_in_a_row_ = 0;
  int baseline_failures_ = 0;  // in a row, of the default or the best schedule
  int duplicates_in_a_row_ = 0;
};

}  // namespace tilesmith
