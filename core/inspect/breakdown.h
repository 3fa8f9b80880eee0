// Where the time goes inside a kernel. Its phases are timed, and each one's time is shared among its stages as the
// samples of its threads are, which also finds a stage that runs inside another's tiles.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "inspect/timing.h"
#include "runner/observations.h"
#include "schedule/steps.h"
#include "target/target.h"

namespace tilesmith {

// Shares are of the whole kernel, from 0 to 1. A time is that share of the kernel's, and so an estimate.
struct KernelPart {
  std::string name;  // "C", "packing B for C" or "library calls"
  double share = 0;
  Time time;  // its interval is that of the sampling alone
  int64_t samples = 0;
  std::optional<double> in_sums;  // of a reduction: the share of its own time in the loops that add up its terms
};

struct KernelPhase {
  std::string name;
  int64_t items = 0;
  double share = 0;
  Time time;
  double thread_use = 0;          // the share of the threads' time in it that they do not wait
  std::vector<KernelPart> parts;  // in the order of their code; none if it has several and got no sample
};

// `samples` are of the kernel that the steps give, whose time is `whole`. Without any, there are no phases.
std::vector<KernelPhase> break_down(const Dag& dag, const Steps& steps, const Target& target,
                                    const std::vector<PhaseSamples>& samples, const Time& whole);

// A row of a table of phases and their parts. A phase that has only one part shares its row.
struct BreakdownRow {
  std::string name;  // "phase 1: C", or a part's after two spaces
  double share = 0;
  Time time;
  std::string note;  // "48 items, threads 93% busy; 87% in its sums"
};

std::vector<BreakdownRow> breakdown_rows(const std::vector<KernelPhase>& phases);

// A list of {"name", "items", "share", "time", "thread_use", "stages": [{"name", "share", "time", "samples",
// "in_sums"}]}
nlohmann::ordered_json to_json(const std::vector<KernelPhase>& phases);

}  // namespace tilesmith
