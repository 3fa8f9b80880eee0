#include "session/explanation.h"

#include <algorithm>

#include "base/cancel.h"
#include "inspect/units.h"
#include "search/space.h"
#include "session/deployment.h"
#include "session/trials.h"

namespace tilesmith {
namespace {

constexpr int kTurnsOfAnEdit = 21;
constexpr double kMuchOfTheTime = 0.25;
constexpr double kSamplingSeconds = 0.05;

Subject subject_of(const Task& task, const Program* program, const Target& target) {
  return {task, Space(task.dag, target).default_candidate().steps,
          program != nullptr && weights_are_cold(*program, target)};
}

Examined examined_of(const Session& session, const TaskExplanation& task, bool cold_weights, const Platform& platform) {
  const ScheduleStatus status = status_of(task.selection);
  Examined examined{.steps = task.selection.steps,
                    .tuned = status == ScheduleStatus::Tuned || status == ScheduleStatus::Pinned,
                    .cold_weights = cold_weights,
                    .winograd = session.settings().winograd,
                    .roofline = task.roofline};
  if (const std::optional<Trial> trial = session.store().trial(task.selection.trial)) examined.choices = trial->choices;
  session.store().for_each_trial({.task = task.key, .platform = platform},
                                 [&](const Trial& trial) { examined.tried.insert(trial.steps); });
  return examined;
}

}  // namespace

Explanation explain_model(const Session& session, const Model& model, const std::vector<std::string>& keys,
                          std::stop_token stop, const ProgressFunction& progress) {
  const std::shared_ptr<Measurer> measurer = session.start_measurer(stop);
  const Target target = measurer->target();
  const Program& program = model.program;
  const std::vector<Selection> selections = plan_export(session, model);
  const std::vector<Task> called = model.sized_program().tasks;
  const int64_t count = keys.empty() ? std::ranges::count_if(called, &Task::weight) : std::ssize(keys);
  Explanation explanation{.platform = platform_of(target), .sizes = named_sizes(program, model.sizes)};
  const std::vector<FloatFallback> fallbacks =
      float_fallbacks(program, model.imported ? &model.imported->graph : nullptr);
  double busy_ms = 0;
  for (size_t i = 0; i < program.tasks.size(); ++i) {
    const Task& task = program.tasks[i];
    if (keys.empty() ? called[i].weight == 0 : std::ranges::count(keys, task.key) == 0) continue;
    if (progress) progress("timing each task beside its limits", std::ssize(explanation.tasks), count);
    Subject subject = subject_of(task, &program, target);
    if (called[i].weight > 0) subject.task = task_at(task, model.sizes);  // else it was named, and has its own sizes
    subject.sampling_seconds = kSamplingSeconds;
    TaskExplanation& own =
        explanation.tasks.emplace_back(TaskExplanation{task.key, task.name, called[i].weight, task.ops, selections[i]});
    std::vector<PhaseSamples> samples;
    own.roofline = time_roofline(subject, own.selection.steps, *measurer, stop, &samples);
    own.phases = break_down(subject.task.dag, own.selection.steps, target, samples, own.roofline.time);
    Examined examined = examined_of(session, own, subject.cold_weights, explanation.platform);
    std::ranges::copy_if(fallbacks, std::back_inserter(examined.fallbacks),
                         [&](const FloatFallback& fallback) { return fallback.task == task.key; });
    own.findings = find_faults(task, examined, target);
    std::ranges::copy(examined.fallbacks, std::back_inserter(explanation.fallbacks));
    add_to(explanation.total, own.roofline.time, static_cast<double>(own.weight));
    explanation.most_to_gain.ms += own.most_to_gain_ms();
    if (own.roofline.busy) busy_ms += own.total_ms();
  }
  explanation.busy = busy_ms > kMuchOfTheTime * explanation.total.ms;
  explanation.total.basis = Time::Basis::Estimated;
  std::ranges::stable_sort(explanation.tasks, std::greater(), &TaskExplanation::most_to_gain_ms);
  return explanation;
}

std::string summary_text(const TaskExplanation& task) {
  const Roofline& roofline = task.roofline;
  if (!roofline.known()) return limit_sentence(roofline);
  return fmt::format("Bound by {}, and at {:.0f}% of that limit. {} At the limit, {} give the model {}.",
                     to_string(roofline.limit()), 100 * roofline.share(), limit_sentence(roofline),
                     task.weight == 1 ? "it would" : fmt::format("its {} calls would", task.weight),
                     brief_text(estimated_time(task.most_to_gain_ms())));
}

std::string summary_text(const Explanation& explanation) {
  const size_t count = explanation.tasks.size();
  if (count == 0) return "The model has no tasks.";
  const std::string tasks = (explanation.sizes.empty() ? "The " : "At " + to_text(explanation.sizes) + ", the ") +
                            (count == 1 ? "task takes" : fmt::format("{} tasks take", count));
  if (!explanation.most_to_gain.known()) return fmt::format("{} {} alone.", tasks, brief_text(explanation.total));
  return fmt::format("{} {} alone, of which {} lies above the machine's limits.", tasks, brief_text(explanation.total),
                     brief_text(explanation.most_to_gain));
}

TriedEdit try_edit(const Session& session, const Model& model, const TaskExplanation& task, const Finding& finding,
                   std::stop_token stop) {
  const auto own = std::ranges::find(model.program.tasks, task.key, &Task::key);
  check(own != model.program.tasks.end() && finding.action == Finding::Action::TryEdit, "the model's task has an edit");
  Store store = session.writable_store();
  const std::shared_ptr<Measurer> measurer = session.start_measurer(stop);
  Result<Trial> trial = measure_schedule(*own, finding.edit, store, *measurer, &model.program, stop);
  throw_if_stopped(stop);
  if (!trial) fail("the edit of {} could not be measured: {}", task.name, trial.reason());
  TriedEdit tried{*std::move(trial)};
  if (tried.trial.status != TrialStatus::Ok) return tried;
  const std::vector<Measurement> pair = measurer->compare(subject_of(*own, &model.program, measurer->target()),
                                                          {task.selection.steps, finding.edit}, kTurnsOfAnEdit, stop);
  throw_if_stopped(stop);
  tried.speedup = speedup_in_turns(pair[0].samples, pair[1].samples, unix_seconds());
  return tried;
}

std::string summary_text(const TriedEdit& edit) {
  const Trial& trial = edit.trial;
  if (trial.status != TrialStatus::Ok) return fmt::format("Trial {} failed: {}.", trial.id.value, trial.reason);
  return fmt::format("Trial {}: {}. {}", trial.id.value, interval_text(edit.speedup),
                     trial.improved ? "It is the task's new best." : "The task's best stays as it was.");
}

Attribution attribute_trials(const Session& session, TrialId first, TrialId second, const ModelPtr& model,
                             std::stop_token stop) {
  const Trial a = stored_trial(session, first);
  const Trial b = stored_trial(session, second);
  if (a.platform.from_tvm() || b.platform.from_tvm()) fail("a trial from a TVM log cannot be built, or timed again");
  if (a.task != b.task) fail("trials {} and {} are of different tasks", first.value, second.value);
  const Task task = session.store().task(a.task).value();
  const bool is_called = model && std::ranges::count(model->program.tasks, task.key, &Task::key) > 0;
  const std::shared_ptr<Measurer> measurer = session.start_measurer(stop);
  return attribute(subject_of(task, is_called ? &model->program : nullptr, measurer->target()),
                   {steps_of(a), a.choices}, {steps_of(b), b.choices}, *measurer, stop);
}

}  // namespace tilesmith
