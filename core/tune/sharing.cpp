#include "tune/sharing.h"

#include <algorithm>
#include <set>

namespace tilesmith {
namespace {

constexpr size_t kPrecedentsUsed = 4;  // by each task
constexpr size_t kPeersTold = 8;       // of the changes that made a new best
constexpr size_t kPeersShown = 3;      // the whole schedule
constexpr size_t kWarmingExamples = 1000;
constexpr size_t kFewestOwnExamples = 8;
constexpr size_t kExamplesOfAPrecedent = 100;

bool are_regimes(const Task& a, const Task& b) { return !a.family.empty() && a.family == b.family && a.key != b.key; }

// Their sizes set a task's other regimes far from it, though they have its very formula.
void recall_regimes(TaskTuner& tuner, const std::deque<TaskTuner>& tuners, const std::vector<Precedent>& precedents,
                    const Platform& platform) {
  for (const TaskTuner& other : tuners) {
    if (!are_regimes(tuner.task(), other.task())) continue;
    for (const Precedent& precedent : precedents) {
      if (precedent.task == other.task().key && precedent.platform == platform) tuner.learn_from(precedent);
    }
  }
}

}  // namespace

void recall_history(std::deque<TaskTuner>& tuners, CostModel& model, const Store& store, const Target& target,
                    const TuneOptions& options) {
  std::set<std::string> warmed;
  for (const TaskTuner& tuner : tuners) {
    const size_t share = std::max(kWarmingExamples / tuners.size(), kFewestOwnExamples);
    warm_model(model, store, tuner.task(), target, tuner.cold_weights(), share);
    warmed.insert(tuner.task().key);
  }
  const std::vector<Precedent> precedents = load_precedents(store, options.winograd);
  for (TaskTuner& tuner : tuners) {
    if (options.transfer) recall_regimes(tuner, tuners, precedents, platform_of(target));
    for (const Precedent* precedent :
         nearest_precedents(precedents, tuner.task().key, tuner.signature(), platform_of(target), kPrecedentsUsed)) {
      if (options.transfer) tuner.learn_from(*precedent);
      if (model.examples() >= kWarmingExamples || !warmed.insert(precedent->task).second) continue;
      warm_model(model, store, *store.task(precedent->task), target, tuner.cold_weights(), kExamplesOfAPrecedent);
    }
  }
}

void share_win(std::deque<TaskTuner>& tuners, size_t winner, const Picks& changes) {
  std::vector<std::pair<double, size_t>> peers;
  for (size_t i = 0; i < tuners.size(); ++i) {
    if (are_regimes(tuners[winner].task(), tuners[i].task())) {
      tuners[i].learn_from(tuners[winner], changes, true);
      continue;
    }
    const std::optional<double> apart = distance(tuners[winner].signature(), tuners[i].signature());
    if (apart && i != winner) peers.emplace_back(*apart, i);
  }
  std::ranges::sort(peers);
  for (size_t place = 0; place < std::min(peers.size(), kPeersTold); ++place) {
    tuners[peers[place].second].learn_from(tuners[winner], changes, place < kPeersShown);
  }
}

}  // namespace tilesmith
