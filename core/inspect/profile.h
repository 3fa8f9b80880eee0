// Where a model's time goes, and how near each kernel comes to the machine's ceilings.
#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "deploy/loaded_model.h"
#include "inspect/benchmark.h"
#include "inspect/roofline.h"
#include "tasks/program.h"
#include "tune/selection.h"

namespace tilesmith {

class Measurer;

// Times are for one call.
struct KernelProfile {
  std::string key;
  std::string name;
  int64_t weight = 0;
  double flops = 0;
  int64_t bytes = 0;  // of its arguments: the least that it can move
  Selection::Source source = Selection::Source::Default;
  ScheduleStatus status = ScheduleStatus::Default;
  Time default_time;  // inside the model with default schedules
  Time time;          // inside the model with the chosen ones
  Time alone_time;    // the chosen schedule by itself, timed as a trial is
  Roofline roofline;  // from the same turns as alone_time
  // The first two in each turn, unless the chosen schedule is the default.
  std::vector<double> default_turns_ms;
  std::vector<double> turns_ms;

  std::optional<Ratio> speedup() const { return speedup_in_turns(default_turns_ms, turns_ms, time.when); }
  // The rate of `flops` at which it would run at its limit, or 0 if that is not known.
  double roofline_gflops() const;
};

// Where sizes vary, all but BenchmarkResult::by_size is of one run, as program_at() gives it.
struct Profile {
  BenchmarkResult whole;
  // The sum of weight x alone_time. The kernels are timed afresh, which corrects for drift since their trials.
  Time estimate;
  double drift = 1;                    // their times now over their trials' times; 1 if there are no trials
  std::vector<KernelProfile> kernels;  // of the tasks that the run calls, in their order
  std::vector<double> call_ms;         // follows Program::calls, with the chosen schedules
};

// It follows Program::tasks.
std::vector<Steps> default_schedules(const Program& program, const Target& target, bool winograd = true);

// Other runtimes that take turns with the model. With no functions, there are none.
struct Contest {
  std::function<std::vector<RivalTurn>(const SizeValues& sizes)> turns;
  // Once all turns are over. `outputs` are ours, as ModelTiming has them.
  std::function<std::vector<StoredPeer>(const SizeValues& sizes, const std::vector<TensorData>& outputs)> results;
};

// Times the default and the chosen build in turns for about `seconds`, and then each kernel alone. Where sizes vary
// that is at `sizes`, and the builds are also timed at each typical size, for at least a quarter as long each. Throws
// Cancelled.
Profile profile_program(const Program& program, const std::vector<Selection>& selections, Measurer& measurer,
                        double seconds, std::stop_token stop = {}, bool winograd = true, const SizeValues& sizes = {},
                        const Contest& contest = {});

}  // namespace tilesmith
