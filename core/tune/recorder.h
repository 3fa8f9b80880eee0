// Turns schedules of one task into committed trials whose times can be trusted.
//
//  1. A schedule is timed in turns with the task's best, and its time is their ratio times the best's. So the
//     machine's drift moves no trial against another.
//  2. A schedule becomes the best only if it wins again in a second, independent comparison.
//  3. The store says which trial is the best, so several processes may work on one task.
//  4. A speed-up over the default is no product of such ratios: the two are timed in turns, and that is stored.
#pragma once

#include <set>
#include <span>
#include <stop_token>

#include "measure/measurer.h"
#include "records/store.h"
#include "search/space.h"
#include "tune/run_clock.h"

namespace tilesmith {

struct Attempt {
  Steps steps;
  Picks choices;
  TrialOrigin origin = TrialOrigin::Manual;
  std::optional<double> predicted_speedup;  // over the default
};

struct BatchOutcome {
  struct Entry {
    std::optional<Trial> trial;
    bool duplicate = false;  // its code has been timed before; with neither, it was cancelled
  };

  std::vector<Entry> entries;  // follows the attempts
  std::string failure;         // if the best schedule itself failed, so that nothing was timed
};

class TrialRecorder {
 public:
  // All that it refers to outlives it.
  struct Run {
    Store& store;
    Measurer& measurer;
    const RunClock& clock;
    RunId id;
    bool winograd = true;
  };

  TrialRecorder(Subject subject, const Run& run);

  const Subject& subject() const { return batch_.subject; }
  const Platform& platform() const { return platform_; }
  Standing standing() const;  // among the trials that the run may use
  Standing stored_standing() const { return run_.store.standing(subject().task.key, platform_); }
  bool has_default_trial() const;
  void note_timed_code(const std::string& code);

  // Measures one schedule, even if its code has been timed before. A batch needs the default to have been measured.
  BatchOutcome measure_one(const Attempt& attempt, const std::stop_token& stop);
  BatchOutcome measure_batch(std::span<const Attempt> attempts, const std::stop_token& stop);

  // Times the schedule that an export would use in turns with the default, unless the store has such a comparison.
  void measure_speedup(const std::stop_token& stop);

  // Whether the machine disturbed the last timings.
  bool was_busy() const;
  // The best schedule's usual time during this run, over its stored time.
  double drift() const;

  // Multiplies all of the task's stored times.
  void rescale(double factor);

 private:
  struct Winner {
    size_t attempt = 0;
    Measurement retimed;  // against the incumbent, after it was picked
  };

  Standing yardstick() const;
  bool has_usable_best();
  Trial load_incumbent();
  std::optional<Winner> confirm(std::span<const Attempt> attempts, std::vector<Measurement>& measurements,
                                const std::stop_token& stop);
  Trial trial_of(const Attempt& attempt, const Measurement& measurement) const;
  void commit(BatchOutcome& outcome, std::span<const Attempt> attempts, const Trial& incumbent);
  void keep_comparison(TrialId first, TrialId second, const Measurement& of_second);
  void note_drift(const Measurement& timed, const Trial& incumbent);

  Batch batch_;
  Run run_;
  Platform platform_;
  TrialId fitting_;  // known to be legal
  std::vector<double> drifts_;
  std::vector<double> contentions_;  // of the last batch
};

// Whether samples that were taken in turns show `challenger` to be faster than `incumbent`: it leads by half a
// percent, and wins more rounds than chance would give it by `deviations` standard deviations.
bool clearly_faster(const std::vector<double>& challenger, const std::vector<double>& incumbent,
                    double deviations = 1.4);

}  // namespace tilesmith
