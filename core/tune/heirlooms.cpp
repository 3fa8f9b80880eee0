#include "tune/heirlooms.h"

#include <utility>

namespace tilesmith {
namespace {

Attempt attempt_of(const Heirloom& heirloom, const Subject& subject) {
  if (heirloom.steps == subject.default_steps) return {heirloom.steps, {}, TrialOrigin::Default};
  const bool by_hand = heirloom.origin == TrialOrigin::Manual;
  return {heirloom.steps, heirloom.choices, by_hand ? TrialOrigin::Manual : TrialOrigin::Transfer};
}

}  // namespace

Heirlooms::Heirlooms(const std::optional<Inheritance>& inheritance, Store& store, TrialRecorder& recorder)
    : store_(store), recorder_(recorder) {
  if (!inheritance) return;
  const std::string& key = recorder.subject().task.key;
  const auto trial_of = [&](const Heirloom& heirloom) {
    return find_trial(store, key, recorder.platform(), heirloom.steps);
  };
  if (inheritance->pinned && !recorder.stored_standing().pinned.valid()) {
    const std::optional<TrialRow> trial = trial_of(*inheritance->pinned);
    next_is_pinned_ = !trial;
    if (!trial) waiting_.push_back(*inheritance->pinned);
    // Unpinning a task leaves its predecessor's pin, which must not come back.
    if (trial && trial->status == TrialStatus::Ok && inheritance->task == key) store.pin(trial->id);
  }
  const std::optional<Heirloom>& best = inheritance->best;
  if (best && (empty() || next().steps != best->steps) && !trial_of(*best)) waiting_.push_back(*best);
}

BatchOutcome Heirlooms::measure_next(const std::stop_token& stop) {
  BatchOutcome outcome = recorder_.measure_one(attempt_of(next(), recorder_.subject()), stop);
  const std::optional<Trial>& trial = outcome.entries[0].trial;
  if (!trial) return outcome;
  waiting_.pop_front();
  if (std::exchange(next_is_pinned_, false) && trial->status == TrialStatus::Ok) store_.pin(trial->id);
  return outcome;
}

}  // namespace tilesmith
