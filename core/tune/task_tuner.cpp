#include "tune/task_tuner.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "tune/direct_standing.h"
#include "tune/selection.h"

namespace tilesmith {
namespace {

constexpr int kMostFailuresInARow = 24;
constexpr int kMostBaselineFailures = 3;
constexpr int kMostDuplicatesInARow = 48;
constexpr double kHelpfulRatio = 0.985;
constexpr double kRivalRatio = 1.04;
constexpr double kUnlikeRivalRatio = 1.15;  // with other stages, so that the model changes its time in other ways
constexpr size_t kMostRivalsRead = 32;

TrialOrigin origin_of(Proposal::Source source) {
  switch (source) {
    case Proposal::Source::Mutation: return TrialOrigin::Mutation;
    case Proposal::Source::Crossover: return TrialOrigin::Crossover;
    case Proposal::Source::Descent: return TrialOrigin::Descent;
    case Proposal::Source::Transfer: return TrialOrigin::Transfer;
    default: return TrialOrigin::Random;
  }
}

// Each task, and each call that continues it, draws its own numbers.
uint64_t seed_for(uint64_t seed, const std::string& key, int64_t trials) {
  return std::hash<std::string>()(fmt::format("{} {} {}", seed, key, trials));
}

}  // namespace

TaskTuner::TaskTuner(const Task& task, bool cold_weights, const std::optional<Inheritance>& inheritance,
                     const TuneOptions& options, const TrialRecorder::Run& run, CostModel& model)
    : run_(run),
      model_(model),
      platform_(platform_of(run.measurer.target())),
      at_start_(usable_standing(run.store, task.key, platform_, run.winograd)),
      sets_the_scale_(!run.store.standing(task.key, platform_).best.valid()),
      policy_(task.dag, run.measurer.target(), options.rules, cold_weights,
              seed_for(options.seed, task.key, at_start_.trials), run.winograd),
      recorder_({task, policy_.default_schedule().steps, cold_weights}, run),
      heirlooms_(inheritance, run.store, recorder_),
      signature_(signature_of(task.dag)) {}

double TaskTuner::roofline_ms(const Ceilings& ceilings) const {
  const auto time = [](double amount, double rate) { return rate > 0 ? 1e3 * amount / rate : 0; };
  double bytes = 0;
  double streamed = 0;
  for (const Tensor& tensor : task().dag.tensors) {
    if (!tensor.is_argument()) continue;
    const auto size =
        static_cast<double>(std::min(tensor.span_bytes(), element_count(tensor.shape) * byte_size(tensor.dtype)));
    bytes += size;
    if (cold_weights() && tensor.role == Role::Constant) streamed += size;
  }
  return std::max({time(policy_.least_flops(), ceilings.flops_per_second), time(bytes, ceilings.cache_bytes_per_second),
                   time(streamed, ceilings.memory_bytes_per_second)});
}

// Reads the trials of earlier calls, and of other processes since the last round.
void TaskTuner::catch_up() {
  const Standing standing = recorder_.standing();
  run_.store.for_each_trial({.task = task().key, .platform = platform_, .after = last_read_}, [&](const Trial& trial) {
    last_read_ = trial.id;
    policy_.mark_tried(trial.steps);
    recorder_.note_timed_code(trial.code);
    if (trial.ms > 0 && trial.origin != TrialOrigin::Default && (run_.winograd || !uses_winograd(trial)))
      policy_.observe(read_choices(trial.choices), standing.default_ms / trial.ms);
  });
  // A schedule made by hand has no choices to move on from.
  const Trial best = *run_.store.trial(standing.best);
  policy_.set_best(best.origin == TrialOrigin::Manual ? policy_.fastest_choices() : read_choices(best.choices));
}

void TaskTuner::count_failures(const std::string& incumbent_failure, Round& round) {
  for (const Trial& trial : round.trials) {
    failures_in_a_row_ = trial.status == TrialStatus::Ok ? 0 : failures_in_a_row_ + 1;
    if (failures_in_a_row_ >= kMostFailuresInARow) round.failure = "every candidate fails: " + trial.reason;
  }
  baseline_failures_ = incumbent_failure.empty() ? 0 : baseline_failures_ + 1;
  if (baseline_failures_ >= kMostBaselineFailures) round.failure = incumbent_failure;
}

bool TaskTuner::lacks(Groundwork groundwork) const {
  return groundwork == Groundwork::Heirlooms ? !heirlooms_.empty() : !recorder_.has_default_trial();
}

Round TaskTuner::measure(Groundwork groundwork, const std::stop_token& stop) {
  return groundwork == Groundwork::Heirlooms ? measure_heirloom(stop) : measure_default(stop);
}

Round TaskTuner::measure_heirloom(const std::stop_token& stop) {
  Round round{.heirloom = heirlooms_.next().provenance};
  BatchOutcome outcome = heirlooms_.measure_next(stop);
  if (std::optional<Trial>& trial = outcome.entries[0].trial) round.trials.push_back(std::move(*trial));
  count_failures(outcome.failure.empty() ? "" : "its best schedule fails: " + outcome.failure, round);
  return round;
}

Round TaskTuner::measure_default(const std::stop_token& stop) {
  const Proposal& standard = policy_.default_schedule();
  BatchOutcome outcome = recorder_.measure_one({standard.steps, standard.choices, TrialOrigin::Default}, stop);
  Round round;
  std::string failure = outcome.failure.empty() ? "" : "its best schedule fails: " + outcome.failure;
  if (std::optional<Trial>& trial = outcome.entries[0].trial) {
    if (trial->status == TrialStatus::Ok) {
      model_.add(task().key, standard.features, standard.features, 1);
    } else {
      failure = "its default schedule fails: " + trial->reason;
    }
    round.trials.push_back(std::move(*trial));
  }
  count_failures(failure, round);
  recorder_.measure_speedup(stop);
  return round;
}

void TaskTuner::digest(const std::vector<Proposal>& proposals, BatchOutcome outcome, const Standing& before,
                       Round& round) {
  for (size_t i = 0; i < proposals.size(); ++i) {
    auto& [trial, duplicate] = outcome.entries[i];
    duplicates_in_a_row_ = trial ? 0 : duplicates_in_a_row_ + (duplicate ? 1 : 0);
    if (!trial && !duplicate) policy_.withdraw(proposals[i]);
    if (!trial) continue;
    const double speedup = trial->ms > 0 ? before.default_ms / trial->ms : 0;
    model_.add(task().key, policy_.default_schedule().features, proposals[i].features, speedup);
    Picks changes = changes_from(policy_.best_choices(), proposals[i].choices);
    if (trial->improved) {
      round.winning_changes = std::move(changes);
    } else if (speedup > 0 && trial->ms < kHelpfulRatio * before.best_ms) {
      // It beat the old best too, so it may add to the new one.
      policy_.hint_changes(changes, Proposal::Source::Crossover);
    }
    round.trials.push_back(std::move(*trial));
  }
  count_failures(outcome.failure.empty() ? "" : "its best schedule fails: " + outcome.failure, round);
}

Round TaskTuner::search(size_t count, SearchPolicy::Mode mode, const std::stop_token& stop) {
  Round round;
  const double start = run_.clock.seconds();
  catch_up();
  if (mode != SearchPolicy::Mode::Random) model_.train_if_stale();
  const std::vector<Proposal> proposals = policy_.propose(count, mode, model_);
  std::vector<Attempt> attempts;
  for (const Proposal& proposal : proposals) {
    attempts.push_back({proposal.steps, proposal.choices, origin_of(proposal.source), std::exp(proposal.score)});
  }
  round.search_seconds = run_.clock.seconds() - start;

  if (!attempts.empty()) {
    const Standing before = recorder_.standing();
    digest(proposals, recorder_.measure_batch(attempts, stop), before, round);
    round.busy = recorder_.was_busy();
    recorder_.measure_speedup(stop);
    catch_up();
  }
  round.exhausted = attempts.empty() || duplicates_in_a_row_ >= kMostDuplicatesInARow;
  return round;
}

void TaskTuner::learn_from(const Precedent& precedent) {
  policy_.hint_schedule(translate(precedent.choices, precedent.signature, signature_));
}

void TaskTuner::learn_from(const TaskTuner& other, const Picks& changes, bool whole_schedule) {
  policy_.hint_changes(translate(changes, other.signature_, signature_), Proposal::Source::Transfer);
  if (whole_schedule) policy_.hint_schedule(translate(other.policy_.best_choices(), other.signature_, signature_));
}

std::vector<TrialId> TaskTuner::finalists() const {
  const Standing now = recorder_.standing();
  if (!now.default_trial.valid()) return {};
  // A rival that won would become the stored best, in the place of a faster one that uses Winograd.
  if (now.best != recorder_.stored_standing().best) return {now.best};
  if (now.best == now.default_trial) return {now.best};
  std::vector<TrialId> result{now.best, now.default_trial};
  const std::optional<Trial> earlier = run_.store.trial(at_start_.best);
  if (earlier && earlier->id != now.best && earlier->ms < now.default_ms) result.push_back(earlier->id);
  return result;
}

std::vector<TrialId> TaskTuner::rivals(size_t most) const {
  const Standing now = recorder_.standing();
  if (!now.default_trial.valid() || now.best != recorder_.stored_standing().best) return {};
  std::vector<TrialRow> rows = run_.store.trial_rows({.task = task().key, .platform = platform_, .run = run_.id});
  std::erase_if(rows, [&](const TrialRow& row) {
    return row.ms == 0 || row.ms >= kUnlikeRivalRatio * now.best_ms || row.id == now.best ||
           row.id == now.default_trial;
  });
  std::ranges::stable_sort(rows, {}, &TrialRow::ms);
  rows.resize(std::min(rows.size(), kMostRivalsRead));
  const auto structure = [&](TrialId id) { return structure_of(steps_of(*run_.store.trial(id))); };
  std::set<size_t> seen{structure(now.best), structure(now.default_trial)};
  std::vector<TrialId> unlike, alike;
  for (const TrialRow& row : rows) {
    if (seen.insert(structure(row.id)).second) {
      unlike.push_back(row.id);
    } else if (row.ms < kRivalRatio * now.best_ms) {
      alike.push_back(row.id);
    }
  }
  unlike.insert(unlike.end(), alike.begin(), alike.end());
  unlike.resize(std::min(unlike.size(), most));
  return unlike;
}

bool TaskTuner::rescale(double factor) {
  if (factor > 1 && !sets_the_scale()) return false;
  recorder_.rescale(factor);
  return true;
}

}  // namespace tilesmith
