#include "tune/progress_report.h"

#include <algorithm>

namespace tilesmith {

ProgressReport::ProgressReport(RunId run, const RunClock& clock, const Budget& budget, const TuneListener& listener)
    : clock_(clock), budget_(budget), listener_(listener), progress_{.run = run} {}

void ProgressReport::add_task(const TaskTuner& tuner, TaskState state) {
  const Task& task = tuner.task();
  progress_.tasks.push_back({.key = task.key,
                             .name = task.name,
                             .weight = task.weight,
                             .flops = task.dag.flops(),
                             .standing = tuner.recorder().standing(),
                             .state = state,
                             .refusals = tuner.policy().refusals(),
                             .fallback = tuner.policy().fallback(),
                             .share = task.share});
  analytic_ms_.push_back(tuner.default_analytic_ms());

  const TaskProgress& added = progress_.tasks.back();
  if (!added.fallback.empty()) say(fmt::format("{}: its default is plain loops: {}", task.name, added.fallback));
  if (const TrialId usual = tuner.recorder().stored_standing().chosen(); usual != added.standing.chosen()) {
    say(fmt::format("{}: trial {} is passed over, since Winograd is turned off", task.name, usual.value));
  }
}

void ProgressReport::add_trial(const TaskProgress& task, const Trial& trial) {
  const bool good = trial.status == TrialStatus::Ok;
  failures_in_a_row_ = good ? 0 : failures_in_a_row_ + 1;
  if (!good) {
    ++progress_.failures;
    last_failure_ = fmt::format("{}: {}", task.name, trial.reason);
    say(fmt::format("{}: trial {} failed: {}", task.name, trial.id.value, trial.reason));
  } else if (trial.improved && trial.origin != TrialOrigin::Default && task.standing.default_ms > 0) {
    say(fmt::format("{}: trial {} is the new best", task.name, trial.id.value));
  }
}

void ProgressReport::note_disturbance(const Round& round) {
  constexpr double kBusyShare = 0.3;  // of the trials
  if (progress_.phase != TunePhase::Searching) return;
  timed_trials_ += std::ssize(round.trials);
  disturbed_trials_ += round.busy ? std::ssize(round.trials) : 0;
  const bool busy = static_cast<double>(disturbed_trials_) > kBusyShare * static_cast<double>(timed_trials_);
  if (busy && !progress_.busy) say("the machine is busy, so small gains may be missed");
  progress_.busy = busy;
}

void ProgressReport::add_round(size_t i, const Round& round, const Standing& standing) {
  TaskProgress& task = progress_.tasks[i];
  task.standing = standing;
  task.new_trials += std::ssize(round.trials);
  progress_.trials += std::ssize(round.trials);
  progress_.search_seconds += round.search_seconds;
  note_disturbance(round);
  for (const Trial& trial : round.trials) {
    if (!round.heirloom.empty()) say(fmt::format("{}: trial {} repeats {}", task.name, trial.id.value, round.heirloom));
    add_trial(task, trial);
  }
  task.state = round.exhausted ? TaskState::Exhausted : TaskState::Waiting;
  if (round.failure.empty()) return;
  task.state = TaskState::Failed;
  task.failure = round.failure;
  last_failure_ = fmt::format("{}: {}", task.name, round.failure);
  say("gave up on " + last_failure_);
}

void ProgressReport::say(const std::string& message) const {
  if (listener_.on_message) listener_.on_message(message);
}

void ProgressReport::publish() {
  progress_.default_ms = progress_.estimated_ms = 0;
  for (size_t i = 0; i < progress_.tasks.size(); ++i) {
    const double runs = progress_.tasks[i].runs();
    const Standing& standing = progress_.tasks[i].standing;
    const double chosen_ms = standing.chosen().valid() ? standing.chosen_ms() : analytic_ms_[i];
    progress_.estimated_ms += runs * chosen_ms;
    progress_.default_ms += runs * (standing.default_ms > 0 ? standing.default_ms : chosen_ms);
  }
  progress_.seconds = clock_.seconds();
  progress_.fraction = progress_.end ? 1 : std::min(budget_.fraction({progress_.seconds, progress_.trials}), 1.0);
  if (progress_.fraction > 0) progress_.seconds_left = progress_.seconds * (1 / progress_.fraction - 1);
  if (listener_.on_progress) listener_.on_progress(progress_);
}

void ProgressReport::enter(TunePhase phase) {
  progress_.phase = phase;
  publish();
}

void ProgressReport::end(TuneEnd end) {
  progress_.end = end;
  enter(TunePhase::Done);
}

}  // namespace tilesmith
