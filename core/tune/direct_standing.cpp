#include "tune/direct_standing.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "schedule/winograd.h"
#include "tune/selection.h"

namespace tilesmith {
namespace {

Standing without_winograd(const Store& store, const std::string& task, const Platform& platform, Standing standing) {
  const auto is_hidden = [&](TrialId id) { return id.valid() && uses_winograd(*store.trial(id)); };
  if (is_hidden(standing.pinned)) {
    standing.pinned = {};
    standing.pinned_ms = 0;
  }
  const bool hides_best = is_hidden(standing.best);
  const bool hides_default = is_hidden(standing.default_trial);
  if (!hides_best && !hides_default) return standing;

  std::vector<TrialRow> rows = store.trial_rows({.task = task, .platform = platform});
  std::erase_if(rows, [](const TrialRow& row) { return row.status != TrialStatus::Ok; });
  const auto take_first_direct = [&](TrialId& id, double& ms) {
    const auto found = std::ranges::find_if_not(rows, is_hidden, &TrialRow::id);
    id = found == rows.end() ? TrialId() : found->id;
    ms = found == rows.end() ? 0 : found->ms;
  };
  if (hides_best) {
    std::ranges::stable_sort(rows, {}, &TrialRow::ms);
    take_first_direct(standing.best, standing.best_ms);
  }
  if (hides_default) {
    std::erase_if(rows, [](const TrialRow& row) { return row.origin != TrialOrigin::Default; });
    std::ranges::sort(rows, std::greater(), &TrialRow::id);
    take_first_direct(standing.default_trial, standing.default_ms);
  }
  return standing;
}

}  // namespace

bool uses_winograd(const Trial& trial) { return !trial.platform.from_tvm() && uses_winograd(steps_of(trial)); }

Standing usable_standing(const Store& store, const std::string& task, const Platform& platform, bool winograd) {
  const Standing standing = store.standing(task, platform);
  return winograd ? standing : without_winograd(store, task, platform, standing);
}

std::map<Platform, Standing> usable_standings(const Store& store, const std::string& task, bool winograd) {
  std::map<Platform, Standing> standings = store.standings_of(task);
  if (winograd) return standings;
  for (auto& [platform, standing] : standings) standing = without_winograd(store, task, platform, standing);
  return standings;
}

}  // namespace tilesmith
