// A schedule as the numbers that the learned model reads. They are ratios and logarithms, so that they mean the same
// in any task.
#pragma once

#include <array>
#include <vector>

#include "schedule/state.h"
#include "target/target.h"

namespace tilesmith {

struct Features {
  static constexpr size_t kCount = 47;

  std::array<float, kCount> values{};
  double analytic_ms = 0;
  double flops = 0;                 // of the schedule's algorithm
  std::vector<float> stage_cycles;  // by StageId
};

Features features_of(const State& state, const Target& target, bool cold_weights);

}  // namespace tilesmith
