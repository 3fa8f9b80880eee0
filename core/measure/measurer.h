// What tuning asks of the workers: build schedules, check their answers and time them.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/fingerprint_set.h"
#include "deploy/loaded_model.h"
#include "runner/bare_work.h"
#include "runner/observations.h"
#include "runner/probe.h"
#include "schedule/steps.h"
#include "target/cpu_counts.h"
#include "target/target.h"
#include "tasks/program.h"

namespace tilesmith {

// A task, and the conditions in which its schedules are checked and timed.
struct Subject {
  Task task;
  Steps default_steps;          // checked against the reference evaluator; others are checked against its whole output
  bool cold_weights = false;    // constants leave the caches before each timed run; see weights_are_cold()
  BareWork bare;                // of the last schedule that compare() gets, to time its limits in turns with it
  double sampling_seconds = 0;  // for which compare() then samples that schedule
};

struct Measurement {
  enum class Status {
    Ok,
    BuildFailed,  // refused, or the builder crashed or hung
    Crashed,
    TimedOut,
    WrongAnswer,
    Duplicate,  // its code is in Batch::timed_code, or is an earlier candidate's; not timed
    Cancelled,  // not a trial
  };

  Status status = Status::Cancelled;
  std::string reason;
  std::string code;  // a digest of the machine code, once it is built
  double build_seconds = 0;

  // With Status::Ok. Rank by `ratio`, which the machine's drift does not move.
  double seconds = 0;                // the median of `samples`
  double ratio = 1;                  // the median over rounds of this time / the incumbent's time in the same round
  std::vector<double> samples;       // seconds, one a round; a clear loser has one or two, a likely winner up to 15
  std::vector<double> reference;     // the incumbent's samples from the same rounds
  double contention = 0;             // ContentionMeter::share() in those rounds
  BareTimes bare;                    // likewise, for the schedule that Subject::bare describes
  std::vector<PhaseSamples> phases;  // of that schedule, if it was sampled

  bool ok() const { return status == Status::Ok; }
};

struct Batch {
  Subject subject;
  Steps incumbent;  // the best schedule so far, which is timed in alternation with each candidate
  std::vector<Steps> candidates;
  FingerprintSet timed_code;
};

struct BatchResult {
  // Always measured, so a batch with no candidates times one schedule. If it or the default failed, this says why,
  // and the candidates are Cancelled.
  Measurement incumbent;
  std::vector<Measurement> candidates;
};

struct WorkerStatus {
  enum class Activity { Starting, Idle, Building, Timing, Lost };

  std::string name;  // "builder 1", "runner", or a remote runner's command
  Activity activity = Activity::Idle;
  std::string detail;  // the task's name, or why the worker is lost
  int64_t jobs = 0;
  int64_t restarts = 0;  // also the planned ones
  int64_t faults = 0;    // how often it crashed, hung or lost its connection, and was started again
  std::string last_fault;
};

// measure() and compare() block, and serve one thread at a time. A stop request ends them within a second, with what
// is unfinished marked Cancelled. They throw UserError when no builder or no runner is left.
class Measurer {
 public:
  virtual ~Measurer() = default;

  // What code is built for and timed on.
  virtual Target target() const = 0;
  // Of the first runner.
  virtual CpuCounts cpu_counts() const { return {}; }
  // How many candidates are timed at once. A batch should hold several times as many.
  virtual int runner_count() const { return 1; }

  virtual BatchResult measure(const Batch& batch, std::stop_token stop) = 0;
  // Times all of `schedules` in `rounds` alternating rounds, dropping none. Ratios are to the first that works.
  virtual std::vector<Measurement> compare(const Subject& subject, const std::vector<Steps>& schedules, int rounds,
                                           std::stop_token stop) = 0;
  // Builds the whole program once for each variant, whose schedules follow Program::tasks, and times them in
  // alternation, with any rivals, for about `seconds` in all. Throws Cancelled if stopped, and UserError if one fails.
  virtual std::vector<ModelTiming> time_models(const Program& program, const std::vector<std::vector<Steps>>& variants,
                                               double seconds, std::stop_token stop,
                                               const std::vector<RivalTurn>& rivals = {}) = 0;
  // Where sizes vary, that is at usual_sizes(). This builds once, and does the same at each of `sizes` in turn, for
  // `seconds` each. `rivals` is called before each, with its position. The result follows `sizes`, then `variants`.
  using RivalsAt = std::function<std::vector<RivalTurn>(size_t position)>;
  virtual std::vector<std::vector<ModelTiming>> time_models_at(const Program& program,
                                                               const std::vector<std::vector<Steps>>& variants,
                                                               const std::vector<SizeValues>& sizes, double seconds,
                                                               std::stop_token stop, const RivalsAt& rivals = {});

  // The roofline of the machine that times trials, or zeros if it is not known. Throws Cancelled.
  virtual Ceilings ceilings(std::stop_token) { return {}; }

  // May be called from any thread.
  virtual std::vector<WorkerStatus> workers() const { return {}; }
};

// Whether a run of the program streams its constants from memory, because they do not stay in the last-level cache.
bool weights_are_cold(const Program& program, const Target& target);
bool weights_are_cold(int64_t constant_bytes, int64_t calls, const Target& target);

}  // namespace tilesmith
