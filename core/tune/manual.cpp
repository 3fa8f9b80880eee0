#include "tune/manual.h"

#include "measure/measurer.h"
#include "search/space.h"
#include "tune/heirlooms.h"
#include "tune/recorder.h"

namespace tilesmith {
namespace {

constexpr int kRetimingRounds = 31;

Subject subject_of(const Task& task, const Steps& default_steps, const Target& target, const Program* program) {
  return {task, default_steps, program != nullptr && weights_are_cold(*program, target)};
}

Result<Trial> trial_in(BatchOutcome outcome) {
  if (outcome.entries[0].trial) return std::move(*outcome.entries[0].trial);
  return outcome.failure.empty() ? refuse("stopped") : refuse("the task's best schedule failed: {}", outcome.failure);
}

Result<Trial> record(TrialRecorder& recorder, Heirlooms heirlooms, const Candidate& standard, const Steps& steps,
                     const std::stop_token& stop) {
  while (!heirlooms.empty()) {
    Result<Trial> inherited = trial_in(heirlooms.measure_next(stop));
    if (!inherited) return inherited;
  }
  if (!recorder.has_default_trial()) {
    Result<Trial> first = trial_in(recorder.measure_one({standard.steps, {}, TrialOrigin::Default}, stop));
    if (!first || steps == standard.steps) return first;
    if (first->status != TrialStatus::Ok) return refuse("the task's default schedule failed: {}", first->reason);
  }
  return trial_in(recorder.measure_one({steps}, stop));
}

}  // namespace

Result<Trial> measure_schedule(const Task& task, const Steps& steps, Store& store, Measurer& measurer,
                               const Program* program, std::stop_token stop) {
  if (const Result<State> state = apply_steps(task.dag, steps); !state) return state.refusal();
  const Target target = measurer.target();
  const Candidate standard = Space(task.dag, target).default_candidate();

  StoredRun run{.kind = "manual", .label = task.name, .platform = platform_of(target)};
  store.add_task(task);
  if (program != nullptr) run.models.push_back(store.add_model(*program));
  const RunClock clock;
  const RunId id = store.begin_run(run);
  TrialRecorder recorder(subject_of(task, standard.steps, target, program), {store, measurer, clock, id});
  const Result<Trial> trial =
      record(recorder, {Ancestry(store, target).of(task), store, recorder}, standard, steps, stop);
  if (trial) recorder.measure_speedup(stop);
  store.end_run(id, clock.seconds(), trial ? "measured" : trial.reason());
  return trial ? Result<Trial>(*store.trial(trial->id)) : trial;
}

Result<Retiming> retime(const Task& task, const Steps& first, const Steps& second, Measurer& measurer,
                        const Program* program, std::stop_token stop) {
  const Target target = measurer.target();
  const Subject subject = subject_of(task, Space(task.dag, target).default_candidate().steps, target, program);
  const std::vector<Measurement> pair = measurer.compare(subject, {first, second}, kRetimingRounds, stop);
  for (size_t i = 0; i < pair.size(); ++i) {
    if (pair[i].ok()) continue;
    if (stop.stop_requested()) return refuse("stopped");
    return refuse("the {} schedule failed: {}", i == 0 ? "first" : "second", pair[i].reason);
  }

  Retiming result{.ratio = pair[1].ratio, .when = unix_seconds()};
  for (const double seconds : pair[0].samples) result.first_ms.push_back(seconds * 1e3);
  for (const double seconds : pair[1].samples) result.second_ms.push_back(seconds * 1e3);
  return result;
}

}  // namespace tilesmith
