// Where a model's time goes, and how near each kernel comes to the machine's ceilings.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "runner/probe.h"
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
  int64_t bytes = 0;         // of its arguments: the least that it can move
  int64_t memory_bytes = 0;  // the part of them that cannot stay in the caches between runs
  Selection::Source source = Selection::Source::Default;
  double default_ms = 0;  // inside the model with default schedules
  double tuned_ms = 0;    // inside the model with the chosen ones
  double alone_ms = 0;    // the chosen schedule by itself, timed as a trial is

  double intensity() const { return bytes > 0 ? flops / static_cast<double>(bytes) : 0; }  // FLOP a byte
};

struct Profile {
  double default_ms = 0;
  double tuned_ms = 0;
  // The sum of weight x alone_ms. The kernels are timed afresh, which corrects for drift since their trials.
  double estimated_ms = 0;
  double drift = 1;  // their times now over their trials' times; 1 if there are no trials
  std::vector<double> default_samples_ms;
  std::vector<double> tuned_samples_ms;
  std::vector<KernelProfile> kernels;  // follows Program::tasks
  std::vector<double> call_ms;         // follows Program::calls, with the chosen schedules
};

// Both follow Program::tasks.
std::vector<Steps> default_schedules(const Program& program, const Target& target, bool winograd = true);
std::vector<Steps> selected_steps(const std::vector<Selection>& selections);

// Times the default and the chosen build in turns for about `seconds`, and then each kernel alone. Throws Cancelled.
Profile profile_program(const Program& program, const std::vector<Selection>& selections, Measurer& measurer,
                        double seconds, std::stop_token stop = {}, bool winograd = true);

// The roofline: the most GFLOP/s that a kernel which streams its bytes from memory can reach.
double roofline_gflops(const Ceilings& ceilings, double intensity);
// The same for one kernel, whose other bytes come from the cache. Winograd can exceed it, as it needs fewer FLOPs.
double roofline_gflops(const Ceilings& ceilings, const KernelProfile& kernel);

}  // namespace tilesmith
