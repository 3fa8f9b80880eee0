// The last word on a run's winners: a kernel that wins alone can lose among its neighbours, which leave other data in
// other cores' caches.
#pragma once

#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "measure/measurer.h"
#include "records/store.h"

namespace tilesmith {

// By task: the trials that may end as its best, the present best first.
using Finalists = std::map<std::string, std::vector<TrialId>>;

struct ModelVerdict {
  TrialId best;                               // the first finalist, unless it clearly lost
  double ratio = 1;                           // the first finalist's time in the models, over that of `best`
  double ms = 0;                              // what a call of `best` takes there
  std::vector<std::vector<double>> turns_ms;  // for each finalist, a call's time in each turn
};

// Times the programs with each task's first finalist, with its second, and so on, for about `seconds` apart from
// building. Returns a verdict for each task that was timed: where sizes vary, only for those that run at
// their own sizes in a typical run that is short enough. Throws as Measurer::time_models() does.
std::map<std::string, ModelVerdict> confirm_in_models(std::span<const Program> programs, const Finalists& finalists,
                                                      const Store& store, Measurer& measurer, double seconds,
                                                      bool winograd, const std::stop_token& stop);

// Roughly what that takes to build one variant of every program.
double variant_build_seconds(std::span<const Program> programs);

}  // namespace tilesmith
