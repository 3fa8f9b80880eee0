// Shares a run's rounds among its tasks.
//
// Each task gets one round, the costliest first. After that, the gradient policy picks the task with the largest
// weight x (0.2 x recent gain per round + 0.8 x hoped gain).
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "tune/options.h"

namespace tilesmith {

struct ScheduledTask {
  double weight = 1;
  double flops = 0;
  int family = 0;  // equal for similar tasks
  bool active = true;
  double best_ms = 0;
  double floor_ms = 0;  // the roofline
  int64_t rounds = 0;
  std::deque<double> earlier_ms;  // best_ms before each of the last three rounds

  void finish_round(double new_best_ms);
};

// What one more round should take off the task's time. `similar_rate` is the best FLOP/ms in its family.
double expected_gain_ms(const ScheduledTask& task, double similar_rate);

// None if no task is active. `objective` may be empty.
std::optional<size_t> next_task(std::span<const ScheduledTask> tasks, TaskPolicy policy, const Objective& objective);

}  // namespace tilesmith
