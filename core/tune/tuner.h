// The tuning loop: picks a task, asks its search for candidates, measures them and commits them to the store.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <span>
#include <stop_token>

#include "records/store.h"
#include "search/refusals.h"
#include "target/target.h"
#include "tune/options.h"

namespace tilesmith {

class Measurer;

// Steers a call of tune() from other threads. Pausing and stopping act within a second.
class TuneControl {
 public:
  void pause();
  void resume();
  void stop();

  bool paused() const;
  std::stop_token stop_token() const { return stop_.get_token(); }
  // Returns a token that the next pause or stop triggers.
  std::stop_token wait_while_paused();

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any resumed_;
  bool paused_ = false;
  std::stop_source stop_;
  std::stop_source interruption_;
};

enum class TunePhase { Defaults, Searching, Paused, Confirming, Done };

enum class TuneEnd {
  Time,
  Trials,
  Stopped,
  Goal,
  Converged,  // out of patience
  Exhausted,  // every schedule that the search can find has been tried
  Failed,     // every candidate fails
};

enum class TaskState {
  Waiting,
  Tuning,
  Skipped,  // not among TuneOptions::only, or of sizes that count too little for the budget
  Converged,
  Exhausted,
  Failed,
};

// In lower case, as in the names above.
std::string_view to_string(TunePhase phase);
std::string_view to_string(TuneEnd end);
std::string_view to_string(TaskState state);

struct TaskProgress {
  std::string key;
  std::string name;
  int64_t weight = 0;  // summed over the programs
  double flops = 0;
  Standing standing;  // earlier calls included
  int64_t new_trials = 0;
  TaskState state = TaskState::Waiting;
  std::string failure;     // for TaskState::Failed, why
  RefusalCounts refusals;  // of this call
  std::string fallback;    // if its default schedule is plain loops: why the rules' schedule was not legal
  double share = 1;        // as Task::share

  double runs() const { return static_cast<double>(weight) * share; }
};

struct TuneProgress {
  RunId run;
  TunePhase phase = TunePhase::Defaults;
  std::optional<TuneEnd> end;  // once Done
  int64_t trials = 0;          // of this call
  int64_t failures = 0;
  bool busy = false;          // the machine disturbed many of its timings
  double seconds = 0;         // without pauses
  double search_seconds = 0;  // the part spent choosing candidates and training
  double fraction = 0;        // of the budget
  std::optional<double> seconds_left;
  // Sums of runs x time over all tasks. The analytic estimate stands in for a task that has no time yet.
  double default_ms = 0;
  double estimated_ms = 0;
  std::vector<TaskProgress> tasks;  // each distinct task, in the programs' order
};

// Both are optional, and are called on the tuning thread.
struct TuneListener {
  std::function<void(const TuneProgress&)> on_progress;  // when a task is picked, a batch committed or a phase begun
  std::function<void(const std::string&)> on_message;    // a line for a log: a new best, a failure, a task given up
};

// Tunes the programs' tasks together for the measurer's target, continuing from what the store holds, and returns
// the last progress. If every candidate fails, it ends the run and then throws UserError with the reason.
TuneProgress tune(std::span<const Program> programs, Store& store, Measurer& measurer, const TuneOptions& options,
                  TuneControl& control, const TuneListener& listener = {});

}  // namespace tilesmith
