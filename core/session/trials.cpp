#include "session/trials.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>

#include "base/cancel.h"
#include "inspect/units.h"
#include "records/exchange.h"
#include "records/timing_log.h"
#include "runner/statistics.h"
#include "search/space.h"
#include "tune/inheritance.h"
#include "tune/selection.h"

namespace tilesmith {
namespace {

// The session's own target has the cache sizes that were detected. Any other has its CPU's usual ones.
Target target_of(const Session& session, const Platform& platform) {
  const Target host = host_target();
  const bool is_here = session.runner_commands().empty() && platform.target == host.name();
  Target target = is_here ? host : parse_target(platform.target);
  target.threads = platform.threads;
  return target;
}

std::vector<Fact> summary_of(const Store& store, const Trial& trial, double flops, const Standing& standing) {
  std::string status(to_string(trial.status));
  if (!trial.reason.empty()) status += ": " + trial.reason;
  if (trial.id == standing.best) status += ", the best";
  if (trial.id == standing.pinned) status += ", pinned";
  std::vector<Fact> facts{{"Status", status}};
  if (trial.status == TrialStatus::Ok) {
    facts.push_back({"Time", full_text(corrected_time(trial))});
    if (!trial.samples_ms.empty()) facts.push_back({"As measured", full_text(measured_time(trial))});
    if (flops > 0) facts.push_back({"Speed", fmt::format("{:.1f} GFLOP/s", gflops_per_second(flops, trial.ms))});
    if (const auto turns = last_comparison(store, standing.default_trial, trial.id)) {
      facts.push_back(
          {"Over the default", full_text(speedup_in_turns(turns->first_ms, turns->second_ms, turns->created))});
    }
  }
  if (trial.predicted_ms) facts.push_back({"Predicted", full_text(estimated_time(*trial.predicted_ms))});
  if (!trial.samples_ms.empty()) facts.push_back({"Samples", samples_text(trial.samples_ms)});
  facts.push_back({"Origin", std::string(to_string(trial.origin))});
  facts.push_back({"Platform", to_text(trial.platform)});
  if (trial.created > 0) {
    facts.push_back({"Timed", fmt::format("{:%F %T}", fmt::localtime(static_cast<std::time_t>(trial.created)))});
  }
  return facts;
}

ScheduleReport report_without_code(const std::string& steps, std::string_view why) {
  ScheduleReport report;
  report.texts.fill(fmt::format("{}\n", why));
  report.texts[static_cast<size_t>(ScheduleView::Steps)] = steps + "\n";
  return report;
}

void describe_tvm_trial(const Session& session, TrialDetails& details, const Standing& standing) {
  const std::vector<StoredTask> tasks = session.store().tasks();
  const auto task = std::ranges::find(tasks, details.trial.task, &StoredTask::key);
  check(task != tasks.end(), "a trial's task is stored");
  details.task_name = task->name;
  details.summary = summary_of(session.store(), details.trial, task->flops, standing);
  details.report = report_without_code(fmt::to_string(fmt::join(tvm_step_lines(details.trial), "\n")),
                                       "A TVM log holds only the steps, not the computation.");
}

std::string caveat_of(const Trial& first, const Trial& second) {
  if (first.task != second.task) return "The trials are of different tasks.";
  for (const Trial* trial : {&first, &second}) {
    if (trial->status != TrialStatus::Ok) return fmt::format("Trial {} failed.", trial->id.value);
  }
  if (first.platform != second.platform) return "The trials were timed on different platforms.";
  return {};
}

const Program* program_calling(const ModelPtr& model, const std::string& key) {
  return model && std::ranges::count(model->program.tasks, key, &Task::key) > 0 ? &model->program : nullptr;
}

template <typename T>
T value_or_throw(Result<T> result, const std::stop_token& stop) {
  if (result) return *std::move(result);
  throw_if_stopped(stop);
  throw UserError(result.reason());
}

}  // namespace

Trial stored_trial(const Session& session, TrialId id) {
  std::optional<Trial> trial = session.store().trial(id);
  if (!trial) fail("{} has no trial {}", session.settings().store.string(), id.value);
  return std::move(*trial);
}

TrialDetails open_trial(const Session& session, TrialId id) {
  TrialDetails details;
  details.trial = stored_trial(session, id);
  const Trial& trial = details.trial;
  const Standing standing = session.store().standing(trial.task, trial.platform);
  if (trial.platform.from_tvm()) {
    describe_tvm_trial(session, details, standing);
    return details;
  }
  details.task = session.store().task(trial.task).value();
  details.task_name = details.task->name;
  details.steps = steps_of(trial);
  details.summary = summary_of(session.store(), trial, details.task->dag.flops(), standing);
  Result<ScheduleReport> report =
      describe_schedule(details.task->dag, details.steps, target_of(session, trial.platform));
  details.report = report ? *std::move(report)
                          : report_without_code(trial.steps, "This version cannot build the steps: " + report.reason());
  return details;
}

Steps default_steps(const Session& session, const Task& task) {
  return Space(task.dag, session.target(), {}, session.settings().winograd).default_candidate().steps;
}

TrialComparison compare_trials(const Session& session, TrialId first, TrialId second) {
  TrialComparison comparison{open_trial(session, first), open_trial(session, second)};
  const TrialDetails& a = comparison.first;
  const TrialDetails& b = comparison.second;
  comparison.decisions = differences(a.report.decisions, b.report.decisions);
  comparison.facts = differences(a.report.facts, b.report.facts);
  comparison.caveat = caveat_of(a.trial, b.trial);
  comparison.comparable = comparison.caveat.empty();
  if (!comparison.comparable) return comparison;
  if (const std::optional<StoredComparison> turns = last_comparison(session.store(), first, second)) {
    comparison.timing = {turns->first_ms, turns->second_ms, median(round_ratios(turns->second_ms, turns->first_ms)),
                         turns->created};
  } else {
    comparison.caveat = "The trials were never timed in turns.";
  }
  return comparison;
}

Retiming retime_trials(const Session& session, TrialId first, TrialId second, const ModelPtr& model,
                       std::stop_token stop) {
  const Trial a = stored_trial(session, first);
  const Trial b = stored_trial(session, second);
  if (a.platform.from_tvm() || b.platform.from_tvm()) fail("a trial from a TVM log cannot be built, or timed again");
  if (a.task != b.task) fail("trials {} and {} are of different tasks", first.value, second.value);
  const Task task = session.store().task(a.task).value();
  const std::shared_ptr<Measurer> measurer = session.start_measurer(stop);
  Retiming timing =
      value_or_throw(retime(task, steps_of(a), steps_of(b), *measurer, program_calling(model, task.key), stop), stop);
  if (same_machine(a.platform, b.platform) && same_machine(a.platform, platform_of(measurer->target()))) {
    session.write_if_possible([&](Store& store) {
      add_comparison(store, {first, second, false, timing.first_ms, timing.second_ms, timing.when});
    });
  }
  return timing;
}

Trial measure_steps(const Session& session, const Task& task, const Steps& steps, const ModelPtr& model,
                    std::stop_token stop) {
  Store store = session.writable_store();
  const std::shared_ptr<Measurer> measurer = session.start_measurer(stop);
  return value_or_throw(measure_schedule(task, steps, store, *measurer, program_calling(model, task.key), stop), stop);
}

}  // namespace tilesmith
