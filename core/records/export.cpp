#include <nlohmann/json.hpp>
#include <ostream>

#include "records/exchange.h"
#include "records/record_lines.h"
#include "records/rows.h"

namespace tilesmith {
namespace {

void check_written(const std::ostream& out) {
  if (!out) fail("cannot write the records: the disk is full or the output was closed");
}

// By task and platform, which does not depend on the order in which a store got them.
std::vector<TrialId> chosen_trials(const Store& store) {
  std::vector<StoredTask> tasks = store.tasks();
  std::ranges::sort(tasks, {}, &StoredTask::key);
  std::vector<TrialId> chosen;
  for (const StoredTask& task : tasks) {
    for (const auto& [platform, standing] : store.standings_of(task.key)) {
      if (standing.best.valid()) chosen.push_back(standing.best);
      if (standing.pinned.valid() && standing.pinned != standing.best) chosen.push_back(standing.pinned);
    }
  }
  return chosen;
}

bool passes(const Store& store, TrialId id, TrialFilter filter) {
  filter.after = std::max(filter.after, TrialId(id.value - 1));
  filter.limit = 1;
  const std::vector<TrialRow> first = store.trial_rows(filter);
  return !first.empty() && first.front().id == id;
}

}  // namespace

int64_t export_records(const Store& store, const TrialFilter& filter, std::ostream& out) {
  int64_t count = 0;
  store.database().read([&] {
    RecordWriter writer(store, false);
    store.for_each_trial(filter, [&](const Trial& trial) {
      check_written(out << json_line(writer.line(trial)) << '\n');
      ++count;
    });
  });
  check_written(out.flush());
  return count;
}

int64_t distill_records(const Store& store, const TrialFilter& filter, std::ostream& out) {
  int64_t count = 0;
  store.database().read([&] {
    RecordWriter writer(store, true);
    for (const TrialId id : chosen_trials(store)) {
      if (count == filter.limit) break;
      if (!passes(store, id, filter)) continue;
      out << json_line(writer.line(*store.trial(id))) << '\n';
      ++count;
    }
  });
  check_written(out.flush());
  return count;
}

}  // namespace tilesmith
