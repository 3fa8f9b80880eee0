#include "tune/history.h"

#include <algorithm>

#include "tune/direct_standing.h"
#include "tune/selection.h"

namespace tilesmith {
namespace {

constexpr size_t kMostTasksRead = 2000;  // the latest ones

// In the units of distance() between signatures.
double distance(const Platform& a, const Platform& b) {
  return (a.target != b.target ? 3 : 0) + (a.threads != b.threads ? 1 : 0) + (a.revision != b.revision ? 0.1 : 0);
}

}  // namespace

std::vector<Precedent> load_precedents(const Store& store, bool winograd) {
  std::vector<Precedent> precedents;
  const std::vector<StoredTask> tasks = store.tasks();
  for (const StoredTask& stored : std::span(tasks).last(std::min(tasks.size(), kMostTasksRead))) {
    std::optional<Task> task;
    for (const auto& [platform, standing] : usable_standings(store, stored.key, winograd)) {
      const TrialId chosen = standing.chosen();
      if (platform.from_tvm() || !chosen.valid() || chosen == standing.default_trial) continue;
      if (!task) task = store.task(stored.key);
      if (!task) break;
      precedents.push_back({stored.key, stored.name, platform, chosen, signature_of(task->dag),
                            read_choices(store.trial(chosen)->choices)});
    }
  }
  return precedents;
}

std::vector<const Precedent*> nearest_precedents(const std::vector<Precedent>& precedents, const std::string& task,
                                                 const Signature& signature, const Platform& platform, size_t count) {
  std::vector<std::pair<double, const Precedent*>> ranked;
  for (const Precedent& precedent : precedents) {
    if (precedent.task == task && precedent.platform == platform) continue;
    if (const std::optional<double> apart = distance(signature, precedent.signature)) {
      const double other_task = precedent.task == task ? 0 : 1;
      ranked.emplace_back(other_task + *apart + distance(platform, precedent.platform), &precedent);
    }
  }
  std::ranges::sort(ranked);
  std::vector<const Precedent*> nearest;
  for (size_t i = 0; i < std::min(count, ranked.size()); ++i) nearest.push_back(ranked[i].second);
  return nearest;
}

void warm_model(CostModel& model, const Store& store, const Task& task, const Target& target, bool cold_weights,
                size_t count) {
  const Platform platform = platform_of(target);
  const Standing standing = store.standing(task.key, platform);
  if (count == 0 || standing.trials < 2 || !standing.default_trial.valid()) return;
  const Result<State> standard = apply_steps(task.dag, steps_of(*store.trial(standing.default_trial)));
  if (!standard) return;
  const Features default_features = features_of(*standard, target, cold_weights);

  TrialFilter filter{.task = task.key, .platform = platform};
  const std::vector<TrialRow> rows = store.trial_rows(filter);
  if (rows.size() > count) filter.after = rows[rows.size() - count - 1].id;
  store.for_each_trial(filter, [&](const Trial& trial) {
    if (const Result<State> state = apply_steps(task.dag, steps_of(trial))) {
      const double speedup = trial.ms > 0 ? standing.default_ms / trial.ms : 0;
      model.add(task.key, default_features, features_of(*state, target, cold_weights), speedup);
    }
  });
}

}  // namespace tilesmith
