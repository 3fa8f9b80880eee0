#include "tune/retimer.h"

#include <cmath>

#include "records/timing_log.h"

namespace tilesmith {
namespace {

constexpr double kDriftWhileRunning = 0.1;  // that a task's times are corrected for
constexpr double kDriftAtTheEnd = 0.02;

}  // namespace

Retimer::Retimer(std::deque<TaskTuner>& tuners, Store& store, const Budget& budget, RunRecord& record,
                 ProgressReport& report)
    : tuners_(tuners), store_(store), budget_(budget), record_(record), report_(report) {}

double Retimer::sum_of_chosen_ms() const {
  double sum = 0;
  for (const TaskProgress& task : report_.progress().tasks) sum += task.runs() * task.standing.chosen_ms();
  return sum;
}

// The run's curve moves with the task, so that it shows no gain or loss that is only the machine's.
double Retimer::rescale(size_t task, double factor, double tolerance) {
  if (std::abs(factor - 1) <= tolerance) return 1;
  double applied = 1;
  store_.transaction([&] {
    if (!tuners_[task].rescale(factor)) return;
    applied = factor;
    const double before = sum_of_chosen_ms();
    report_.set_standing(task, tuners_[task].recorder().standing());
    if (before > 0) record_.rescale_curve(sum_of_chosen_ms() / before);
  });
  return applied;
}

// Times that an earlier run may have scaled to the model are left for the model to correct.
double Retimer::correct_drift(size_t task, double tolerance) {
  if (!tuners_[task].sets_the_scale() && budget_.confirms()) return 1;
  return rescale(task, tuners_[task].recorder().drift(), tolerance);
}

double Retimer::correct_drift(size_t task) { return correct_drift(task, kDriftWhileRunning); }

void Retimer::correct_last_drift() {
  for (size_t task = 0; task < tuners_.size(); ++task) correct_drift(task, kDriftAtTheEnd);
}

Finalists Retimer::finalists() const {
  Finalists finalists;
  bool anything_new = false;
  for (size_t i = 0; i < tuners_.size(); ++i) {
    const TaskProgress& task = report_.task(i);
    std::vector<TrialId> trials = tuners_[i].finalists();
    if (trials.empty() || task.state == TaskState::Skipped) continue;
    anything_new = anything_new || task.new_trials > 0;
    finalists[task.key] = std::move(trials);
  }
  return budget_.confirms() && anything_new ? finalists : Finalists();
}

Finalists Retimer::rivals(size_t most) const {
  Finalists finalists;
  for (size_t i = 0; i < tuners_.size(); ++i) {
    std::vector<TrialId> trials = tuners_[i].rivals(most);
    if (trials.empty()) continue;
    trials.insert(trials.begin(), tuners_[i].recorder().standing().best);
    finalists[report_.task(i).key] = std::move(trials);
  }
  return finalists;
}

void Retimer::confirm(std::span<const Program> programs, const Finalists& finalists, Measurer& measurer, double seconds,
                      bool winograd, const std::stop_token& stop) {
  const std::map<std::string, ModelVerdict> verdicts =
      confirm_in_models(programs, finalists, store_, measurer, seconds, winograd, stop);
  for (size_t i = 0; i < tuners_.size(); ++i) {
    const TaskProgress& task = report_.task(i);
    if (!verdicts.contains(task.key)) continue;
    const auto& [best, ratio, ms, turns_ms] = verdicts.at(task.key);
    const std::vector<TrialId>& trials = finalists.at(task.key);
    for (size_t a = 0; a < trials.size(); ++a) {
      for (size_t b = 0; b < a; ++b) add_comparison(store_, {trials[a], trials[b], true, turns_ms[a], turns_ms[b]});
    }
    if (ratio > 1) {
      store_.set_best(best);
      report_.say(fmt::format("{}: trial {} is the best, being faster inside the model", task.name, best.value));
    }
    report_.set_standing(i, tuners_[i].recorder().standing());
    rescale(i, ms / store_.trial(best)->ms, kDriftAtTheEnd);
  }
}

}  // namespace tilesmith
