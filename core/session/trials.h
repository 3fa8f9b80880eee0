// Looks at, compares and measures single schedules.
#pragma once

#include <optional>
#include <stop_token>
#include <vector>

#include "inspect/comparison.h"
#include "inspect/schedule_report.h"
#include "session/session.h"

namespace tilesmith {

// A trial with all that can be shown of it.
struct TrialDetails {
  Trial trial;
  std::string task_name;
  std::optional<Task> task;  // none for a TVM trial, whose report has only the steps
  Steps steps;
  ScheduleReport report;
  std::vector<Fact> summary;  // status, time, GFLOP/s, samples, origin and platform
};

// Both throw UserError if the store has no such trial. The second compiles it.
Trial stored_trial(const Session& session, TrialId id);
TrialDetails open_trial(const Session& session, TrialId id);

// Trial zero, which exists before any tuning. describe_schedule() shows it, or any edit of it.
Steps default_steps(const Session& session, const Task& task);

struct TrialComparison {
  TrialDetails first;
  TrialDetails second;
  std::vector<Difference> decisions;
  std::vector<Difference> facts;
  // From when they were last timed in turns. If they never were, or cannot be, `caveat` says so.
  std::optional<Retiming> timing;
  std::string caveat;
  bool comparable = false;  // both are good trials of one task and platform

  std::vector<DiffRow> diff(ScheduleView view) const {
    return diff_lines(first.report.text(view), second.report.text(view), view);
  }
};

TrialComparison compare_trials(const Session& session, TrialId first, TrialId second);

// In these two, `model` may be null. If it calls the task, it decides the cache state in which the task is timed.

// Times two trials of one task in turns, on the session's machine. If they are of that platform, the store keeps it.
Retiming retime_trials(const Session& session, TrialId first, TrialId second, const ModelPtr& model = nullptr,
                       std::stop_token stop = {});

// Records a trial, which may be a failed one. Throws UserError if the steps are illegal.
Trial measure_steps(const Session& session, const Task& task, const Steps& steps, const ModelPtr& model = nullptr,
                    std::stop_token stop = {});

}  // namespace tilesmith
