// The task table and its totals, as the store has them now. It takes a few milliseconds.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compute/arithmetic_kind.h"
#include "inspect/benchmark.h"
#include "inspect/narrow_types.h"
#include "session/session.h"
#include "tune/selection.h"

namespace tilesmith {

struct TaskRow {
  std::string key;
  std::string name;
  std::string shapes;  // "1x56x56x64, 3x3x64x64 -> 1x56x56x64"
  std::vector<std::string> ops;
  int64_t weight = 0;
  double flops = 0;
  bool simple = false;  // it has no reduction
  Platform platform;    // of `standing`; an older revision, if the task has no trial under the session's
  Standing standing;
  // Of one call, with the default schedule and with the one that export would use. Until the task is timed(), both
  // are the analytic estimate, or its predecessor's time.
  Time default_time;
  Time time;
  std::optional<Ratio> speedup;  // from when those two schedules were last timed in turns
  double share = 0;              // of Overview::estimate, from 0 to 1
  std::string schedule;          // schedule_digest() of the one that export would use
  ScheduleStatus status = ScheduleStatus::Default;
  std::string inheritance;  // if export would use an older revision's schedule: "from trial 12 of compiler revision 1"
  std::string fallback;     // as Selection has it
  std::optional<ArithmeticKind> arithmetic;  // none for a task of TVM's
  std::vector<FloatFallback> float_nodes;
  double runs = 0;        // as Task has it
  NamedSizes sizes = {};  // if they vary: those of its trials, and of its figures here
  std::string family = {};
  int regime = 0, regimes = 0;  // its place in that family, from 1 and by work, and how many there are

  bool timed() const { return standing.chosen().valid(); }
  bool tuned() const {
    return status == ScheduleStatus::Tuned || status == ScheduleStatus::Pinned;
  }  // beyond its default
};

std::string regime_text(const TaskRow& row);  // "2 of 3", or nothing

constexpr std::string_view kTypicalTotals =
    "A task's figures are at its own sizes. Shares and totals are about the geometric mean over the typical ones.";

struct Overview {
  Platform platform;
  std::vector<TaskRow> tasks;  // simple ones too
  Time default_time;           // these two are sums of runs x time
  Time estimate;
  int64_t trials = 0;
  std::vector<FloatFallback> float_nodes;  // of all tasks

  // As schedules_digest() gives it. It is empty if one of the program's tasks is not here.
  std::string schedules_of(const Program& program) const;
  // Which regime runs at these sizes, in the family that takes the most time there. It is 0 if none has several.
  int regime_at(const Program& program, const NamedSizes& sizes) const;
};

// The models' distinct tasks, with their weights summed.
Overview model_overview(const Session& session, const std::vector<ModelPtr>& models);

// The model's benchmarks on the session's target and thread count, oldest first.
std::vector<BenchmarkResult> benchmark_history(const Session& session, const Model& model);

// Every task in the store, with a weight of 1. One that has no trial on the session's machine, such as one of
// TVM's, stands on the platform where it has the most, and is left out of the totals.
Overview store_overview(const Session& session);

// The store's tasks that have DAGs as one model, so that they can be tuned with no file. `keys` may be empty for all.
ModelPtr open_stored_tasks(const Session& session, const std::vector<std::string>& keys = {});

}  // namespace tilesmith
