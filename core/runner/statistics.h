// Summaries of timing samples.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace tilesmith {

// 0 if there are no values.
inline double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Each round's time over the baseline's time in the same round.
inline std::vector<double> round_ratios(const std::vector<double>& samples, const std::vector<double>& baseline) {
  std::vector<double> ratios;
  for (size_t round = 0; round < std::min(samples.size(), baseline.size()); ++round) {
    ratios.push_back(samples[round] / baseline[round]);
  }
  return ratios;
}

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace tilesmith
