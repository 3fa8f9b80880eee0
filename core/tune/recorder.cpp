#include "tune/recorder.h"

#include <algorithm>
#include <cmath>

#include "measure/disturbance.h"
#include "records/timing_log.h"
#include "schedule/steps_json.h"
#include "tune/direct_standing.h"
#include "tune/selection.h"

namespace tilesmith {
namespace {

using Status = Measurement::Status;

constexpr int kConfirmingRounds = 11;
constexpr int kRoundsIfSlow = 7;
constexpr double kSlowSeconds = 4e-3;
constexpr size_t kChallengers = 2;
constexpr double kChallengingRatio = 0.99;
constexpr double kWinningRatio = 0.995;
constexpr size_t kFewestConvincingRounds = 5;
constexpr size_t kDriftsKept = 64;

TrialStatus status_of(Status status) {
  switch (status) {
    case Status::Ok: return TrialStatus::Ok;
    case Status::BuildFailed: return TrialStatus::BuildError;
    case Status::Crashed: return TrialStatus::Crash;
    case Status::TimedOut: return TrialStatus::RunTimeout;
    case Status::WrongAnswer: return TrialStatus::WrongAnswer;
    default: return TrialStatus::Error;
  }
}

bool failed(const Measurement& measurement) {
  return !measurement.ok() && measurement.status != Status::Cancelled && measurement.status != Status::Duplicate;
}

double lower_median(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// To six digits, which is more than a clock gives and halves the size of a record.
std::vector<double> milliseconds(std::vector<double> seconds) {
  for (double& value : seconds) {
    const double scale = value > 0 ? std::pow(10.0, 5 - std::floor(std::log10(value * 1e3))) : 1;
    value = std::round(value * 1e3 * scale) / scale;
  }
  return seconds;
}

void append(std::vector<double>& samples, const std::vector<double>& more) {
  samples.insert(samples.end(), more.begin(), more.end());
}

}  // namespace

bool clearly_faster(const std::vector<double>& challenger, const std::vector<double>& incumbent, double deviations) {
  std::vector<double> ratios;
  for (size_t i = 0; i < std::min(challenger.size(), incumbent.size()); ++i)
    ratios.push_back(challenger[i] / incumbent[i]);
  if (ratios.size() < kFewestConvincingRounds) return false;
  const auto rounds = static_cast<double>(ratios.size());
  const auto wins = static_cast<double>(std::ranges::count_if(ratios, [](double ratio) { return ratio < 1; }));
  return wins >= (rounds + deviations * std::sqrt(rounds)) / 2 && lower_median(ratios) < kWinningRatio;
}

TrialRecorder::TrialRecorder(Subject subject, const Run& run)
    : batch_{.subject = std::move(subject)}, run_(run), platform_(platform_of(run.measurer.target())) {}

Standing TrialRecorder::standing() const {
  return usable_standing(run_.store, subject().task.key, platform_, run_.winograd);
}

// The first direct trial is timed against a best that uses Winograd, so that all of a task's times share one scale.
Standing TrialRecorder::yardstick() const {
  const Standing usable = standing();
  return usable.best.valid() ? usable : stored_standing();
}

bool TrialRecorder::has_default_trial() const {
  const std::optional<Trial> trial = run_.store.trial(standing().default_trial);
  return trial && trial->steps == steps_text(subject().default_steps);
}

void TrialRecorder::note_timed_code(const std::string& code) {
  if (!code.empty()) batch_.timed_code.insert(code);
}

// An imported best may not fit the task, and then the default takes its place.
bool TrialRecorder::has_usable_best() {
  const Standing now = yardstick();
  if (!now.best.valid()) return false;
  if (now.best == fitting_ || apply_steps(subject().task.dag, steps_of(*run_.store.trial(now.best)))) {
    fitting_ = now.best;
    return true;
  }
  if (now.default_trial.valid()) run_.store.set_best(now.default_trial);
  return now.default_trial.valid();
}

Trial TrialRecorder::load_incumbent() {
  check(has_usable_best(), "the default schedule is measured first");
  Trial best = *run_.store.trial(yardstick().best);
  batch_.incumbent = steps_of(best);
  return best;
}

void TrialRecorder::note_drift(const Measurement& timed, const Trial& incumbent) {
  drifts_.push_back(timed.seconds * 1e3 / incumbent.ms);
  if (drifts_.size() > kDriftsKept) drifts_.erase(drifts_.begin());
}

bool TrialRecorder::was_busy() const {
  return (!contentions_.empty() && lower_median(contentions_) > kBusyContention) || is_unsteady(drifts_);
}

void TrialRecorder::keep_comparison(TrialId first, TrialId second, const Measurement& of_second) {
  if (!first.valid() || !second.valid() || !of_second.ok()) return;
  add_comparison(run_.store,
                 {first, second, false, milliseconds(of_second.reference), milliseconds(of_second.samples)});
}

void TrialRecorder::measure_speedup(const std::stop_token& stop) {
  const Standing now = standing();
  const TrialId chosen = now.chosen();
  if (!now.default_trial.valid() || chosen == now.default_trial || stop.stop_requested()) return;
  if (last_comparison(run_.store, now.default_trial, chosen)) return;
  const std::vector<Measurement> pair = run_.measurer.compare(
      subject(), {steps_of(*run_.store.trial(now.default_trial)), steps_of(*run_.store.trial(chosen))}, kRoundsIfSlow,
      stop);
  if (pair[0].ok()) keep_comparison(now.default_trial, chosen, pair[1]);
}

double TrialRecorder::drift() const { return drifts_.empty() ? 1 : lower_median(drifts_); }

void TrialRecorder::rescale(double factor) {
  run_.store.rescale_trials(subject().task.key, platform_, factor);
  for (double& drift : drifts_) drift /= factor;
}

// Until commit(), `ms` holds the ratio to the incumbent.
Trial TrialRecorder::trial_of(const Attempt& attempt, const Measurement& measurement) const {
  Trial trial;
  trial.run = run_.id;
  trial.status = status_of(measurement.status);
  trial.origin = attempt.origin;
  trial.reason = measurement.reason;
  trial.seconds = run_.clock.seconds();
  trial.task = subject().task.key;
  trial.platform = platform_;
  trial.steps = steps_text(attempt.steps);
  trial.choices = stored_choices(attempt.choices);
  trial.code = measurement.code;
  if (measurement.ok()) {
    trial.ms = measurement.ratio;
    trial.samples_ms = milliseconds(measurement.samples);
    trial.reference_ms = milliseconds(measurement.reference);
  }
  return trial;
}

void TrialRecorder::commit(BatchOutcome& outcome, std::span<const Attempt> attempts, const Trial& incumbent) {
  run_.store.transaction([&] {
    // Another process may have rescaled the task's times, or found a better schedule.
    const Standing now = stored_standing();
    const Standing usable = standing();
    const double unit = incumbent.id.valid() ? run_.store.trial(incumbent.id)->ms : incumbent.ms;
    for (size_t i = 0; i < attempts.size(); ++i) {
      std::optional<Trial>& trial = outcome.entries[i].trial;
      if (!trial) continue;
      trial->ms *= unit;
      const auto displaces = [&, won = trial->improved](const Standing& held) {
        return won && (held.best == incumbent.id || !incumbent.id.valid() || trial->ms < held.best_ms);
      };
      trial->improved = displaces(now);
      if (const auto& speedup = attempts[i].predicted_speedup) trial->predicted_ms = usable.default_ms / *speedup;
      trial->id = run_.store.add_trial(*trial);
      trial->improved = displaces(usable);  // for a run without Winograd, which a hidden best may still beat
      note_timed_code(trial->code);
    }
  });
}

BatchOutcome TrialRecorder::measure_one(const Attempt& attempt, const std::stop_token& stop) {
  BatchOutcome outcome{.entries = {{}}};
  std::optional<Trial>& trial = outcome.entries[0].trial;
  Trial incumbent;
  Measurement beside;
  if (has_usable_best()) {
    incumbent = load_incumbent();
    const auto pair = run_.measurer.compare(subject(), {batch_.incumbent, attempt.steps}, kConfirmingRounds, stop);
    if (pair[0].ok() && pair[1].status != Status::Cancelled) {
      note_drift(pair[0], incumbent);
      beside = pair[1];
      trial = trial_of(attempt, pair[1]);
      trial->improved = pair[1].ok() && clearly_faster(pair[1].samples, pair[0].samples);
    } else if (failed(pair[0])) {
      outcome.failure = pair[0].reason;
    }
  } else {
    batch_.incumbent = attempt.steps;
    batch_.candidates.clear();
    Measurement first = run_.measurer.measure(batch_, stop).incumbent;
    if (first.status == Status::Cancelled) return outcome;
    first.ratio = 1;
    first.reference.clear();
    incumbent.ms = first.seconds * 1e3;
    if (first.ok()) note_drift(first, incumbent);
    trial = trial_of(attempt, first);
    trial->improved = first.ok();
  }
  commit(outcome, {&attempt, 1}, incumbent);
  if (trial) keep_comparison(incumbent.id, trial->id, beside);
  return outcome;
}

// Retimes the batch's likeliest winners, whose ratios are then replaced: being picked as the lowest of many made them
// too low. Returns the one that won, if any did.
std::optional<TrialRecorder::Winner> TrialRecorder::confirm(std::span<const Attempt> attempts,
                                                            std::vector<Measurement>& measurements,
                                                            const std::stop_token& stop) {
  std::vector<size_t> challengers;
  for (size_t i = 0; i < measurements.size(); ++i) {
    if (measurements[i].ok() && measurements[i].ratio < kChallengingRatio) challengers.push_back(i);
  }
  if (challengers.empty()) return std::nullopt;
  std::ranges::stable_sort(challengers, {}, [&](size_t i) { return measurements[i].ratio; });
  challengers.resize(std::min(challengers.size(), kChallengers));

  std::vector<Steps> schedules{batch_.incumbent};
  for (const size_t i : challengers) schedules.push_back(attempts[i].steps);
  const int rounds = measurements[challengers.front()].seconds > kSlowSeconds ? kRoundsIfSlow : kConfirmingRounds;
  const std::vector<Measurement> again = run_.measurer.compare(subject(), schedules, rounds, stop);
  if (!again[0].ok()) {  // stopped, most likely: the first comparison is all the evidence that there will be
    const size_t first = challengers.front();
    if (measurements[first].samples.size() < kFewestConvincingRounds) return std::nullopt;
    return Winner{first, measurements[first]};
  }

  std::optional<Winner> winner;
  for (size_t place = 0; place < challengers.size(); ++place) {
    const size_t i = challengers[place];
    const Measurement& second = again[place + 1];
    if (failed(second)) measurements[i] = second;
    if (!second.ok()) continue;
    measurements[i].ratio = second.ratio;
    append(measurements[i].samples, second.samples);
    append(measurements[i].reference, second.reference);
    const bool wins = second.ratio < 1 && clearly_faster(second.samples, again[0].samples);
    if (wins && (!winner || second.ratio < winner->retimed.ratio)) winner = {i, second};
  }
  return winner;
}

BatchOutcome TrialRecorder::measure_batch(std::span<const Attempt> attempts, const std::stop_token& stop) {
  const Trial incumbent = load_incumbent();
  batch_.candidates.clear();
  for (const Attempt& attempt : attempts) batch_.candidates.push_back(attempt.steps);
  BatchResult result = run_.measurer.measure(batch_, stop);

  BatchOutcome outcome;
  outcome.entries.resize(attempts.size());
  if (failed(result.incumbent)) outcome.failure = result.incumbent.reason;
  if (result.incumbent.ok()) note_drift(result.incumbent, incumbent);

  contentions_.clear();
  const std::optional<Winner> winner = confirm(attempts, result.candidates, stop);
  for (size_t i = 0; i < attempts.size(); ++i) {
    const Measurement& measurement = result.candidates[i];
    outcome.entries[i].duplicate = measurement.status == Status::Duplicate;
    if (!measurement.ok() && !failed(measurement)) continue;
    outcome.entries[i].trial = trial_of(attempts[i], measurement);
    outcome.entries[i].trial->improved = winner && winner->attempt == i;
    if (measurement.ok()) contentions_.push_back(measurement.contention);
  }
  commit(outcome, attempts, incumbent);
  if (winner) keep_comparison(incumbent.id, outcome.entries[winner->attempt].trial->id, winner->retimed);
  return outcome;
}

}  // namespace tilesmith
