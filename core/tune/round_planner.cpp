#include "tune/round_planner.h"

#include <algorithm>
#include <map>

#include "compute/varying.h"

namespace tilesmith {
namespace {

constexpr int64_t kRoundTrials = 8;       // for each runner
constexpr int64_t kShortRoundTrials = 2;  // likewise
constexpr double kMinorShare = 0.01;      // of the estimate: a task with less has a short first round
constexpr double kSlightShare = 0.002;    // likewise: where sizes vary, one with less is promised none
constexpr double kClosingShare = 0.2;     // of a budget, for coordinate descent
constexpr double kHighestFloor = 0.6;     // of a task's best time

}  // namespace

RoundPlanner::RoundPlanner(const std::deque<TaskTuner>& tuners, const TuneProgress& progress,
                           const TuneOptions& options, const Budget& budget, const Measurer& measurer)
    : tuners_(tuners), progress_(progress), options_(options), budget_(budget), measurer_(measurer) {}

void RoundPlanner::start(const Ceilings& ceilings) {
  ceilings_ = ceilings;
  std::map<std::string, int> families;
  for (size_t i = 0; i < tuners_.size(); ++i) {
    const TaskProgress& task = progress_.tasks[i];
    const int family = families.try_emplace(tuners_[i].signature().family, families.size()).first->second;
    int64_t rounds = ceil_div(std::max<int64_t>(task.standing.trials - 1, 0), kRoundTrials * measurer_.runner_count());
    // Cases and regimes make many slight tasks, whose first rounds would come before anyone's second.
    const bool is_slight = task.runs() * task.standing.best_ms < kSlightShare * progress_.estimated_ms;
    if (is_slight && varies(tuners_[i].task().dag)) rounds = std::max<int64_t>(rounds, 1);
    schedule_.push_back({.weight = task.runs(), .flops = task.flops, .family = family, .rounds = rounds});
  }
  idle_trials_.resize(tuners_.size());
}

// The ceilings were measured in one moment and each task in another. So a task that outruns them corrects them, and
// none is taken to be at them: one that was timed in a fast moment would never get the round that shows otherwise.
void RoundPlanner::set_floors() {
  double headroom = 1;
  for (size_t i = 0; i < tuners_.size(); ++i) {
    const double compute_ms = tuners_[i].roofline_ms({.flops_per_second = ceilings_.flops_per_second});
    if (schedule_[i].best_ms > 0) headroom = std::max(headroom, compute_ms / schedule_[i].best_ms);
  }
  for (size_t i = 0; i < tuners_.size(); ++i) {
    schedule_[i].floor_ms =
        std::min(tuners_[i].roofline_ms(ceilings_) / headroom, kHighestFloor * schedule_[i].best_ms);
  }
}

int64_t RoundPlanner::round_size(size_t task) const {
  const ScheduledTask& scheduled = schedule_[task];
  const bool minor = scheduled.weight * scheduled.best_ms < kMinorShare * progress_.estimated_ms;
  int64_t size = (minor && scheduled.rounds == 0 ? kShortRoundTrials : kRoundTrials) * measurer_.runner_count();
  if (options_.trials) size = std::min(size, *options_.trials - progress_.trials);
  if (options_.patience) size = std::min(size, *options_.patience - all_idle_trials_);
  if (options_.task_patience) size = std::min(size, *options_.task_patience - idle_trials_[task]);
  return std::max<int64_t>(size, 1);
}

// A run with no budget has no known end, so it descends in every third round.
SearchPolicy::Mode RoundPlanner::mode_of(size_t task) const {
  if (options_.search == SearchMethod::Random) return SearchPolicy::Mode::Random;
  const bool closing = budget_.is_limited() ? progress_.fraction > 1 - kClosingShare : schedule_[task].rounds % 3 == 2;
  return closing ? SearchPolicy::Mode::Descend : SearchPolicy::Mode::Evolve;
}

std::optional<RoundPlan> RoundPlanner::next() {
  for (size_t i = 0; i < schedule_.size(); ++i) {
    schedule_[i].active = progress_.tasks[i].state == TaskState::Waiting;
    schedule_[i].best_ms = progress_.tasks[i].standing.best_ms;
  }
  set_floors();
  const std::optional<size_t> task = next_task(schedule_, options_.policy, options_.objective);
  if (!task) return std::nullopt;
  return RoundPlan{*task, round_size(*task), mode_of(*task)};
}

void RoundPlanner::finish_round(size_t task, const Round& round) {
  schedule_[task].finish_round(progress_.tasks[task].standing.best_ms);
  idle_trials_[task] = round.winning_changes ? 0 : idle_trials_[task] + std::ssize(round.trials);
  all_idle_trials_ = round.winning_changes ? 0 : all_idle_trials_ + std::ssize(round.trials);
}

void RoundPlanner::rescale(size_t task, double factor) {
  for (double& ms : schedule_[task].earlier_ms) ms *= factor;
}

bool RoundPlanner::out_of_patience() const { return options_.patience && all_idle_trials_ >= *options_.patience; }

bool RoundPlanner::out_of_patience(size_t task) const {
  return options_.task_patience && idle_trials_[task] >= *options_.task_patience;
}

}  // namespace tilesmith
