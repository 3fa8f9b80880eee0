// The order of a run's phases, and when each ends. The planner decides its rounds, a TaskTuner searches each task, the
// retimer corrects the times, the record keeps the run in the store, and the report tells the caller.
#include "tune/tuner.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "base/cancel.h"
#include "compute/varying.h"
#include "tune/budget.h"
#include "tune/progress_report.h"
#include "tune/retimer.h"
#include "tune/round_planner.h"
#include "tune/run_record.h"
#include "tune/sharing.h"
#include "tune/task_shares.h"
#include "tune/task_tuner.h"

namespace tilesmith {
namespace {

constexpr int kMostFailuresInARow = 48;  // over all tasks
constexpr int kMostRivals = 3;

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
        report_(record_.id(), record_.clock(), budget_, listener) {}

  TuneProgress run() {
    try {
      gather_tasks();
      std::optional<TuneEnd> end = measure_each(Groundwork::Heirlooms);
      if (!end) end = measure_each(Groundwork::Default);
      if (!end) end = search();
      const bool all_failed = progress().trials > 0 && progress().failures == progress().trials;
      if (all_failed && end != TuneEnd::Stopped) end = TuneEnd::Failed;
      retimer_.correct_last_drift();
      if (end != TuneEnd::Stopped && end != TuneEnd::Failed) confirm();
      report_.publish();
      record_.finish(progress(), *end);
      report_.end(*end);
    } catch (const UserError& error) {
      abandon(error.what());
      throw;
    }
    if (progress().end == TuneEnd::Failed) {
      fail("tuning stopped because every candidate fails: {}", report_.last_failure());
    }
    return progress();
  }

 private:
  const TuneProgress& progress() const { return report_.progress(); }

  void gather_tasks() {
    std::vector<Task> tasks;
    std::map<std::string, bool> cold_weights;  // as in the first program that has the task
    for (const Program& program : programs_) {
      merge_tasks(tasks, program);
      const bool is_cold = weights_are_cold(program, target_);
      for (const Task& task : program.tasks) cold_weights.try_emplace(task.key, is_cold);
    }
    Ancestry ancestry(store_, target_, options_.winograd);
    for (const Task& task : tasks) {
      const TrialRecorder::Run run{store_, measurer_, record_.clock(), record_.id(),
                                   options_.winograd && !task.dag.needs_exact_sums};
      const bool selected = options_.only.empty() || std::ranges::count(options_.only, task.key) > 0;
      report_.add_task(tuners_.emplace_back(task, cold_weights.at(task.key), ancestry.of(task), options_, run, model_),
                       selected ? TaskState::Waiting : TaskState::Skipped);
    }
    if (options_.only.empty()) skip_negligible();
    report_.publish();
  }

  // Cases and regimes multiply a model's tasks, and timing even their defaults could take all of a short budget.
  void skip_negligible() {
    std::vector<size_t> varying;
    std::vector<double> total_ms;
    for (size_t i = 0; i < tuners_.size(); ++i) {
      if (!varies(tuners_[i].task().dag) && tuners_[i].task().share >= 1) continue;
      varying.push_back(i);
      total_ms.push_back(tuners_[i].task().runs() * tuners_[i].default_analytic_ms());
    }
    const std::vector<bool> negligible = negligible_among(total_ms, options_);
    for (size_t i = 0; i < varying.size(); ++i) {
      if (negligible[i]) report_.set_state(varying[i], TaskState::Skipped);
    }
  }

  // Sits out a pause. The token ends the next piece of work at a pause or a stop.
  std::stop_token proceed() {
    const TunePhase phase = progress().phase;
    const bool paused = control_.paused();
    if (paused) report_.enter(TunePhase::Paused);
    const double seconds = record_.clock().seconds();
    std::stop_token token = control_.wait_while_paused();
    record_.clock().rewind_to(seconds);
    if (paused) report_.enter(phase);
    return token;
  }

  std::optional<TuneEnd> reason_to_end() const {
    if (control_.stop_token().stop_requested()) return TuneEnd::Stopped;
    if (report_.failures_in_a_row() >= kMostFailuresInARow) return TuneEnd::Failed;
    if (options_.trials && progress().trials >= *options_.trials) return TuneEnd::Trials;
    if (progress().phase == TunePhase::Defaults) return std::nullopt;
    if (options_.goal_ms && progress().estimated_ms <= *options_.goal_ms) return TuneEnd::Goal;
    if (planner_.out_of_patience()) return TuneEnd::Converged;
    if (budget_.search_seconds_left(report_.spent()).value_or(1) <= 0) return TuneEnd::Time;
    return std::nullopt;
  }

  void take_up(size_t i) {
    report_.set_state(i, TaskState::Tuning);
    report_.publish();
  }

  // Has each task take such trials as must come before its search.
  std::optional<TuneEnd> measure_each(Groundwork groundwork) {
    for (size_t i = 0; i < tuners_.size(); ++i) {
      while (report_.task(i).state == TaskState::Waiting && tuners_[i].lacks(groundwork)) {
        const std::stop_token token = proceed();
        if (const std::optional<TuneEnd> end = reason_to_end()) return end;
        take_up(i);
        const Round round = tuners_[i].measure(groundwork, token);
        report_.add_round(i, round, tuners_[i].recorder().standing());
      }
      report_.set_standing(i, tuners_[i].recorder().standing());
    }
    return std::nullopt;
  }

  void search_round(const RoundPlan& plan, const std::stop_token& token) {
    const size_t i = plan.task;
    take_up(i);
    const Deadline deadline(token, budget_.search_seconds_left(report_.spent()));
    const Round round = tuners_[i].search(plan.trials, plan.mode, deadline.token());
    report_.set_refusals(i, tuners_[i].policy().refusals());
    report_.add_round(i, round, tuners_[i].recorder().standing());
    planner_.finish_round(i, round);
    planner_.rescale(i, retimer_.correct_drift(i));
    if (report_.task(i).state == TaskState::Waiting && planner_.out_of_patience(i)) {
      report_.set_state(i, TaskState::Converged);
    }
    report_.publish();
    if (!round.winning_changes) return;
    record_.plot(progress());
    if (options_.transfer) share_win(tuners_, i, *round.winning_changes);
  }

  TuneEnd end_of_tasks() const {
    const auto any = [&](TaskState state) {
      return std::ranges::count(progress().tasks, state, &TaskProgress::state) > 0;
    };
    if (any(TaskState::Converged)) return TuneEnd::Converged;
    return any(TaskState::Failed) && !any(TaskState::Exhausted) ? TuneEnd::Failed : TuneEnd::Exhausted;
  }

  TuneEnd search() {
    report_.enter(TunePhase::Searching);
    record_.plot(progress());
    if (const std::optional<TuneEnd> end = reason_to_end()) return *end;
    const double start = record_.clock().seconds();
    if (options_.search == SearchMethod::Guided) recall_history(tuners_, model_, store_, target_, options_);
    report_.add_search_seconds(record_.clock().seconds() - start);
    try {
      const bool needs_roofline = options_.policy == TaskPolicy::Gradient && tuners_.size() > 1;
      planner_.start(needs_roofline ? measurer_.ceilings(control_.stop_token()) : Ceilings());
    } catch (const Cancelled&) {
      return TuneEnd::Stopped;
    }
    for (;;) {
      const std::stop_token token = proceed();
      if (const std::optional<TuneEnd> end = reason_to_end()) return *end;
      const std::optional<RoundPlan> plan = planner_.next();
      if (!plan) return end_of_tasks();
      search_round(*plan, token);
    }
  }

  // Returns whether it ran to its end.
  bool run_heat(const Finalists& finalists, double seconds) {
    while (!control_.stop_token().stop_requested()) {
      const std::stop_token token = proceed();
      const Deadline deadline(token, budget_.confirming_deadline(report_.spent()));
      try {
        retimer_.confirm(programs_, finalists, measurer_, seconds, options_.winograd, deadline.token());
        return true;
      } catch (const Cancelled&) {
        if (token.stop_requested()) continue;  // by a pause, or by the stop that ends this loop
        report_.say("the time ran out while the best schedules were being compared inside the model");
      } catch (const UserError& error) {
        report_.say(fmt::format("the best schedules could not be timed inside the model: {}", error.what()));
      }
      break;
    }
    return false;
  }

  // The first heat shows what a variant of the model costs here, and so how many rivals the time that is left can take.
  void confirm() {
    const Finalists finalists = retimer_.finalists();
    if (finalists.empty()) return;
    report_.enter(TunePhase::Confirming);
    const Spent start = report_.spent();
    const int planned = budget_.variants(start) - 3;  // the winners are built for both heats
    const double timing = budget_.confirming_seconds(start) / (planned > 0 ? 2 : 1);
    if (!run_heat(finalists, timing)) return;

    const std::optional<double> left = budget_.seconds_left(report_.spent());
    const double each = std::max(report_.spent().seconds - start.seconds - timing, 1e-3) / 2;
    const double count = std::min<double>(left ? std::floor((*left - timing) / each) - 1 : planned, kMostRivals);
    if (const Finalists rivals = count >= 1 ? retimer_.rivals(static_cast<size_t>(count)) : Finalists();
        !rivals.empty()) {
      run_heat(rivals, left ? std::max(timing, *left - (count + 1) * each) : timing);
    }
  }

  void abandon(const std::string& why) {
    try {
      record_.abandon(why);
    } catch (const UserError& error) {
      report_.say(fmt::format("the run could not be marked as ended: {}", error.what()));
    }
  }

  std::span<const Program> programs_;
  Store& store_;
  Measurer& measurer_;
  const TuneOptions& options_;
  TuneControl& control_;
  Target target_ = measurer_.target();
  Budget budget_{options_, variant_build_seconds(programs_)};
  RunRecord record_{store_, programs_, target_, options_};
  ProgressReport report_;
  CostModel model_;
  std::deque<TaskTuner> tuners_;  // follows the report's tasks
  RoundPlanner planner_{tuners_, report_.progress(), options_, budget_, measurer_};
  Retimer retimer_{tuners_, store_, budget_, record_, report_};
};

}  // namespace

TuneProgress tune(std::span<const Program> programs, Store& store, Measurer& measurer, const TuneOptions& options,
                  TuneControl& control, const TuneListener& listener) {
  check_selected_tasks(programs, options);
  return Tuner(programs, store, measurer, options, control, listener).run();
}

}  // namespace tilesmith
