#include "tune/tuner.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/cancel.h"
#include "tune/budget.h"
#include "tune/confirmation.h"
#include "tune/scheduler.h"
#include "tune/sharing.h"
#include "tune/task_tuner.h"

namespace tilesmith {
namespace {

constexpr int64_t kRoundTrials = 8;         // for each runner
constexpr double kMinorShare = 0.01;        // of the estimate: a task with less has a short first round
constexpr double kClosingShare = 0.2;       // of a budget, for coordinate descent
constexpr double kDriftWhileRunning = 0.1;  // that a task's times are corrected for
constexpr double kDriftAtTheEnd = 0.02;
constexpr double kHighestFloor = 0.6;    // of a task's best time
constexpr int kMostFailuresInARow = 48;  // over all tasks

void check_selected_tasks(std::span<const Program> programs, const TuneOptions& options) {
  for (const std::string& key : options.only) {
    const auto has_it = [&](const Program& program) { return std::ranges::count(program.tasks, key, &Task::key) > 0; };
    if (std::ranges::none_of(programs, has_it)) throw UserError("there is no task " + key, UserError::Kind::Usage);
  }
}

class Tuner {
 public:
  Tuner(std::span<const Program> programs, Store& store, Measurer& measurer, const TuneOptions& options,
        TuneControl& control, const TuneListener& listener)
      : programs_(programs),
        store_(store),
        measurer_(measurer),
        options_(options),
        control_(control),
        listener_(listener),
        target_(measurer.target()),
        platform_(platform_of(target_)) {}

  TuneProgress run() {
    begin();
    try {
      gather_tasks();
      std::optional<TuneEnd> end = measure_defaults();
      if (!end) end = search();
      if (progress_.trials > 0 && progress_.failures == progress_.trials && end != TuneEnd::Stopped)
        end = TuneEnd::Failed;
      for (size_t i = 0; i < tuners_.size(); ++i) correct_drift(i, kDriftAtTheEnd);
      if (end != TuneEnd::Stopped && end != TuneEnd::Failed) confirm();
      finish(*end);
    } catch (const UserError& error) {
      abandon(error.what());
      throw;
    }
    if (progress_.end == TuneEnd::Failed) fail("tuning stopped because every candidate fails: {}", last_failure_);
    return progress_;
  }

 private:
  void begin() {
    StoredRun run{.kind = "tune", .platform = platform_, .options = options_json(options_)};
    store_.transaction([&] {
      for (const Program& program : programs_) {
        run.models.push_back(store_.add_model(program));
        run.label += (run.label.empty() ? "" : ", ") + program.name;
      }
      progress_.run = store_.begin_run(run);
    });
  }

  void gather_tasks() {
    std::map<std::string, size_t> places;
    std::map<std::string, int> families;
    for (const Program& program : programs_) {
      const bool cold_weights = weights_are_cold(program, target_);
      for (const Task& task : program.tasks) {
        const auto [place, is_new] = places.try_emplace(task.key, tuners_.size());
        if (is_new) {
          const TaskTuner& tuner = tuners_.emplace_back(
              task, cold_weights, options_, TrialRecorder::Run{store_, measurer_, clock_, progress_.run}, model_);
          const bool selected = options_.only.empty() || std::ranges::count(options_.only, task.key) > 0;
          const double flops = task.dag.flops();
          progress_.tasks.push_back({.key = task.key,
                                     .name = task.name,
                                     .flops = flops,
                                     .standing = tuner.recorder().standing(),
                                     .state = selected ? TaskState::Waiting : TaskState::Skipped});
          const int family = families.try_emplace(tuner.signature().family, families.size()).first->second;
          schedule_.push_back({.weight = 0, .flops = flops, .family = family});
        }
        schedule_[place->second].weight = progress_.tasks[place->second].weight += task.weight;
      }
    }
    idle_trials_.resize(tuners_.size());
    report();
  }

  void say(const std::string& message) const {
    if (listener_.on_message) listener_.on_message(message);
  }

  void report() {
    progress_.default_ms = progress_.estimated_ms = 0;
    for (size_t i = 0; i < tuners_.size(); ++i) {
      const TaskProgress& task = progress_.tasks[i];
      const Standing& standing = task.standing;
      const double chosen_ms = standing.chosen().valid() ? standing.chosen_ms() : tuners_[i].default_analytic_ms();
      progress_.estimated_ms += static_cast<double>(task.weight) * chosen_ms;
      progress_.default_ms +=
          static_cast<double>(task.weight) * (standing.default_ms > 0 ? standing.default_ms : chosen_ms);
    }
    progress_.seconds = clock_.seconds();
    progress_.fraction = progress_.end ? 1 : std::min(budget_.fraction({progress_.seconds, progress_.trials}), 1.0);
    if (progress_.fraction > 0) progress_.seconds_left = progress_.seconds * (1 / progress_.fraction - 1);
    if (listener_.on_progress) listener_.on_progress(progress_);
  }

  void enter(TunePhase phase) {
    progress_.phase = phase;
    report();
  }

  void plot_estimate() {
    store_.add_estimate(progress_.run, {clock_.seconds(), progress_.trials, progress_.estimated_ms});
  }

  // Sits out a pause. The token ends the next piece of work at a pause or a stop.
  std::stop_token proceed() {
    const TunePhase phase = progress_.phase;
    const bool paused = control_.paused();
    if (paused) enter(TunePhase::Paused);
    const double seconds = clock_.seconds();
    std::stop_token token = control_.wait_while_paused();
    clock_.rewind_to(seconds);
    if (paused) enter(phase);
    return token;
  }

  Spent spent() const { return {clock_.seconds(), progress_.trials}; }

  std::optional<TuneEnd> reason_to_end() const {
    if (control_.stop_token().stop_requested()) return TuneEnd::Stopped;
    if (failures_in_a_row_ >= kMostFailuresInARow) return TuneEnd::Failed;
    if (options_.trials && progress_.trials >= *options_.trials) return TuneEnd::Trials;
    if (progress_.phase == TunePhase::Defaults) return std::nullopt;
    if (options_.goal_ms && progress_.estimated_ms <= *options_.goal_ms) return TuneEnd::Goal;
    if (options_.patience && all_idle_trials_ >= *options_.patience) return TuneEnd::Converged;
    if (budget_.search_seconds_left(spent()).value_or(1) <= 0) return TuneEnd::Time;
    return std::nullopt;
  }

  void account(size_t i, const Round& round) {
    TaskProgress& task = progress_.tasks[i];
    task.standing = tuners_[i].recorder().standing();
    task.new_trials += std::ssize(round.trials);
    progress_.trials += std::ssize(round.trials);
    progress_.search_seconds += round.search_seconds;
    for (const Trial& trial : round.trials) {
      const bool good = trial.status == TrialStatus::Ok;
      failures_in_a_row_ = good ? 0 : failures_in_a_row_ + 1;
      if (!good) {
        ++progress_.failures;
        last_failure_ = fmt::format("{}: {}", task.name, trial.reason);
        say(fmt::format("{}: trial {} failed: {}", task.name, trial.id.value, trial.reason));
      } else if (trial.improved && trial.origin != TrialOrigin::Default) {
        say(fmt::format("{}: trial {} takes {:.4g} ms, {:.2f}x as fast as the default", task.name, trial.id.value,
                        trial.ms, task.standing.default_ms / trial.ms));
      }
    }
    task.state = round.exhausted ? TaskState::Exhausted : TaskState::Waiting;
    if (round.failure.empty()) return;
    task.state = TaskState::Failed;
    task.failure = round.failure;
    last_failure_ = fmt::format("{}: {}", task.name, round.failure);
    say("gave up on " + last_failure_);
  }

  std::optional<TuneEnd> measure_defaults() {
    for (size_t i = 0; i < tuners_.size(); ++i) {
      while (progress_.tasks[i].state == TaskState::Waiting && !tuners_[i].recorder().has_default_trial()) {
        const std::stop_token token = proceed();
        if (const std::optional<TuneEnd> end = reason_to_end()) return end;
        progress_.tasks[i].state = TaskState::Tuning;
        report();
        account(i, tuners_[i].measure_default(token));
      }
      progress_.tasks[i].standing = tuners_[i].recorder().standing();
    }
    return std::nullopt;
  }

  // The ceilings were measured in one moment and each task in another. So a task that outruns them corrects them, and
  // none is taken to be at them: one that was timed in a fast moment would never get the round that shows otherwise.
  std::optional<size_t> pick_task() {
    double headroom = 1;
    for (size_t i = 0; i < tuners_.size(); ++i) {
      ScheduledTask& task = schedule_[i];
      task.active = progress_.tasks[i].state == TaskState::Waiting;
      task.best_ms = progress_.tasks[i].standing.best_ms;
      const double compute_ms = tuners_[i].roofline_ms({.flops_per_second = ceilings_.flops_per_second});
      if (task.best_ms > 0) headroom = std::max(headroom, compute_ms / task.best_ms);
    }
    for (size_t i = 0; i < tuners_.size(); ++i) {
      schedule_[i].floor_ms =
          std::min(tuners_[i].roofline_ms(ceilings_) / headroom, kHighestFloor * schedule_[i].best_ms);
    }
    return next_task(schedule_, options_.policy, options_.objective);
  }

  int64_t round_size(size_t i) const {
    const ScheduledTask& task = schedule_[i];
    const bool minor = static_cast<double>(task.weight) * task.best_ms < kMinorShare * progress_.estimated_ms;
    int64_t size = (minor && task.rounds == 0 ? 2 : kRoundTrials) * measurer_.runner_count();
    if (options_.trials) size = std::min(size, *options_.trials - progress_.trials);
    if (options_.patience) size = std::min(size, *options_.patience - all_idle_trials_);
    if (options_.task_patience) size = std::min(size, *options_.task_patience - idle_trials_[i]);
    return std::max<int64_t>(size, 1);
  }

  // A run with no budget has no known end, so it descends in every third round.
  SearchPolicy::Mode search_mode(size_t i) const {
    if (options_.search == SearchMethod::Random) return SearchPolicy::Mode::Random;
    const bool closing = budget_.is_limited() ? progress_.fraction > 1 - kClosingShare : schedule_[i].rounds % 3 == 2;
    return closing ? SearchPolicy::Mode::Descend : SearchPolicy::Mode::Evolve;
  }

  // The run's curve moves with the task, so that it shows no gain or loss that is only the machine's.
  void rescale(size_t i, double factor, double tolerance) {
    if (std::abs(factor - 1) <= tolerance) return;
    store_.transaction([&] {
      if (!tuners_[i].rescale(factor)) return;
      const double before = sum_of_chosen_ms();
      progress_.tasks[i].standing = tuners_[i].recorder().standing();
      if (before > 0) store_.rescale_estimates(progress_.run, sum_of_chosen_ms() / before);
      for (double& ms : schedule_[i].earlier_ms) ms *= factor;
    });
  }

  // Times that an earlier run may have scaled to the model are left for the model to correct.
  void correct_drift(size_t i, double tolerance) {
    if (tuners_[i].sets_the_scale() || !budget_.confirms()) rescale(i, tuners_[i].recorder().drift(), tolerance);
  }

  double sum_of_chosen_ms() const {
    double sum = 0;
    for (const TaskProgress& task : progress_.tasks)
      sum += static_cast<double>(task.weight) * task.standing.chosen_ms();
    return sum;
  }

  void search_round(size_t i, const std::stop_token& token) {
    TaskProgress& task = progress_.tasks[i];
    task.state = TaskState::Tuning;
    report();
    const Deadline deadline(token, budget_.search_seconds_left(spent()));
    const Round round = tuners_[i].search(round_size(i), search_mode(i), deadline.token());
    account(i, round);
    schedule_[i].finish_round(task.standing.best_ms);
    correct_drift(i, kDriftWhileRunning);
    idle_trials_[i] = round.winning_changes ? 0 : idle_trials_[i] + std::ssize(round.trials);
    all_idle_trials_ = round.winning_changes ? 0 : all_idle_trials_ + std::ssize(round.trials);
    if (task.state == TaskState::Waiting && idle_trials_[i] >= options_.task_patience.value_or(INT64_MAX)) {
      task.state = TaskState::Converged;
    }
    report();
    if (!round.winning_changes) return;
    plot_estimate();
    if (options_.transfer) share_win(tuners_, i, *round.winning_changes);
  }

  TuneEnd end_of_tasks() const {
    const auto any = [&](TaskState state) {
      return std::ranges::count(progress_.tasks, state, &TaskProgress::state) > 0;
    };
    if (any(TaskState::Converged)) return TuneEnd::Converged;
    return any(TaskState::Failed) && !any(TaskState::Exhausted) ? TuneEnd::Failed : TuneEnd::Exhausted;
  }

  TuneEnd search() {
    enter(TunePhase::Searching);
    plot_estimate();
    if (const std::optional<TuneEnd> end = reason_to_end()) return *end;
    const double start = clock_.seconds();
    if (options_.search == SearchMethod::Guided) recall_history(tuners_, model_, store_, target_, options_.transfer);
    progress_.search_seconds += clock_.seconds() - start;
    for (size_t i = 0; i < tuners_.size(); ++i) {
      schedule_[i].rounds = ceil_div(std::max<int64_t>(progress_.tasks[i].standing.trials - 1, 0),
                                     kRoundTrials * measurer_.runner_count());
    }
    try {
      if (options_.policy == TaskPolicy::Gradient && tuners_.size() > 1)
        ceilings_ = measurer_.ceilings(control_.stop_token());
    } catch (const Cancelled&) {
      return TuneEnd::Stopped;
    }
    for (;;) {
      const std::stop_token token = proceed();
      if (const std::optional<TuneEnd> end = reason_to_end()) return *end;
      const std::optional<size_t> task = pick_task();
      if (!task) return end_of_tasks();
      search_round(*task, token);
    }
  }

  void confirm() {
    Finalists finalists;
    bool anything_new = false;
    for (size_t i = 0; i < tuners_.size(); ++i) {
      std::vector<TrialId> trials = tuners_[i].finalists(budget_.affords_runner_up(spent()));
      if (trials.empty() || progress_.tasks[i].state == TaskState::Skipped) continue;
      anything_new = anything_new || progress_.tasks[i].new_trials > 0;
      finalists[progress_.tasks[i].key] = std::move(trials);
    }
    if (!budget_.confirms() || !anything_new) return;
    enter(TunePhase::Confirming);
    while (!control_.stop_token().stop_requested()) {
      try {
        const std::stop_token token = proceed();
        const double seconds = budget_.confirming_seconds(spent());
        return accept(confirm_in_models(programs_, finalists, store_, measurer_, seconds, token));
      } catch (const Cancelled&) {
        continue;  // by a pause, or by the stop that ends this loop
      } catch (const UserError& error) {
        return say(fmt::format("the best schedules could not be timed inside the model: {}", error.what()));
      }
    }
  }

  void accept(const std::map<std::string, ModelVerdict>& verdicts) {
    for (size_t i = 0; i < tuners_.size(); ++i) {
      TaskProgress& task = progress_.tasks[i];
      if (!verdicts.contains(task.key)) continue;
      const auto& [best, ratio, ms] = verdicts.at(task.key);
      if (ratio > 1) {
        store_.set_best(best);
        say(fmt::format("{}: trial {} is the best, being {:.2f}x as fast inside the model", task.name, best.value,
                        ratio));
      }
      task.standing = tuners_[i].recorder().standing();
      rescale(i, ms / store_.trial(best)->ms, kDriftAtTheEnd);
    }
  }

  void finish(TuneEnd end) {
    report();
    store_.transaction([&] {
      plot_estimate();
      store_.end_run(progress_.run, clock_.seconds(), std::string(to_string(end)));
    });
    progress_.end = end;
    enter(TunePhase::Done);
  }

  void abandon(const std::string& why) {
    try {
      store_.end_run(progress_.run, clock_.seconds(), why);
    } catch (const UserError& error) {
      say(fmt::format("the run could not be marked as ended: {}", error.what()));
    }
  }

  std::span<const Program> programs_;
  Store& store_;
  Measurer& measurer_;
  const TuneOptions& options_;
  TuneControl& control_;
  const TuneListener& listener_;
  Target target_;
  Platform platform_;
  Budget budget_{options_, variant_build_seconds(programs_)};

  RunClock clock_;
  CostModel model_;
  Ceilings ceilings_;
  TuneProgress progress_;
  // These three follow progress_.tasks.
  std::deque<TaskTuner> tuners_;
  std::vector<ScheduledTask> schedule_;
  std::vector<int64_t> idle_trials_;  // since the last new best
  int64_t all_idle_trials_ = 0;
  int failures_in_a_row_ = 0;
  std::string last_failure_;
};

}  // namespace

TuneProgress tune(std::span<const Program> programs, Store& store, Measurer& measurer, const TuneOptions& options,
                  TuneControl& control, const TuneListener& listener) {
  check_selected_tasks(programs, options);
  return Tuner(programs, store, measurer, options, control, listener).run();
}

}  // namespace tilesmith
