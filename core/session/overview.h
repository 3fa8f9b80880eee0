// The task table and its totals, as the store has them now. It takes a few milliseconds.
#pragma once

#include <string>
#include <vector>

#include "session/session.h"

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
  double default_ms = 0;
  double chosen_ms = 0;
  double share = 0;  // of Overview::estimated_ms, from 0 to 1
  bool searched = false;
  bool pinned = false;
  std::string inheritance;  // if export would use an older revision's schedule: "from trial 12 of compiler revision 1"
  std::string fallback;     // as Selection has it

  bool timed() const { return standing.chosen().valid(); }
  bool tuned() const { return searched || pinned; }  // beyond its default
};

struct Overview {
  Platform platform;
  std::vector<TaskRow> tasks;  // simple ones too
  double default_ms = 0;
  double estimated_ms = 0;
  int64_t trials = 0;
};

// The models' distinct tasks, with their weights summed.
Overview model_overview(const Session& session, const std::vector<ModelPtr>& models);

// Every task in the store, with a weight of 1. One that has no trial on the session's machine, such as one of
// TVM's, stands on the platform where it has the most, and is left out of the totals.
Overview store_overview(const Session& session);

// The store's tasks that have DAGs as one model, so that they can be tuned with no file. `keys` may be empty for all.
ModelPtr open_stored_tasks(const Session& session, const std::vector<std::string>& keys = {});

}  // namespace tilesmith
