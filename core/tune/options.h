// What one call of the tuner is asked to do.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "search/sketch.h"

namespace tilesmith {

enum class SearchMethod {
  Guided,  // evolution under the cost model, with coordinate descent around the best
  Random,
};

enum class TaskPolicy {
  Gradient,  // the task that promises the most
  RoundRobin,
};

// What to minimise, from the best time of each task, in the order of TuneProgress::tasks. It must not fall when a
// time rises.
using Objective = std::function<double(std::span<const double> best_ms)>;

struct TuneOptions {
  // Budgets for this call, whichever ends first. With neither, it runs until stopped or out of candidates.
  // Trials of default schedules count. They come first, and a time budget does not cut them short.
  std::optional<double> seconds;
  std::optional<int64_t> trials;
  uint64_t seed = 0;
  std::vector<std::string> only;  // the keys of the tasks to search; empty for all

  std::vector<Rule> rules;  // sketch rules of the caller's, which are tried before the built-in ones
  SearchMethod search = SearchMethod::Guided;
  TaskPolicy policy = TaskPolicy::Gradient;
  bool transfer = true;          // start from the schedules of similar tasks and other platforms
  bool confirm_in_model = true;  // at the end, keep only the winners that also win inside the whole model

  std::optional<int64_t> task_patience;  // leave a task after this many of its trials without a new best
  std::optional<int64_t> patience;       // stop after this many trials without any new best
  std::optional<double> goal_ms;         // stop when the estimate is this low
  Objective objective;                   // by default, the sum of weight x time

  bool winograd = true;  // false: search direct convolutions only, as Settings::winograd also asks
};

// As a run stores them.
std::string options_json(const TuneOptions& options);

}  // namespace tilesmith
