#include "inspect/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>

#include "runner/statistics.h"

namespace tilesmith {
namespace {

// `value` is in the first of `units`, each of which is `step` times the one before.
std::string scaled_text(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  const int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

}  // namespace

std::string time_text(double ms) { return scaled_text(ms * 1e3, 1000, {"us", "ms", "s"}); }

std::string bytes_text(double bytes) {
  return bytes < 1000 ? fmt::format("{:.0f} B", bytes) : scaled_text(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string flops_text(double flops) {
  return flops < 1000 ? fmt::format("{:.0f} FLOP", flops)
                      : scaled_text(flops, 1000, {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"});
}

std::string clock_text(double seconds) {
  const int64_t whole = std::llround(std::max(seconds, 0.0));
  return whole >= 3600 ? fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60)
                       : fmt::format("{}:{:02}", whole / 60, whole % 60);
}

std::string samples_text(std::vector<double> samples_ms) {
  std::ranges::sort(samples_ms);
  const size_t count = samples_ms.size();
  if (count == 1) return "1 of " + time_text(samples_ms.front());
  return fmt::format("{} from {} to {}, median {}", count, time_text(samples_ms.front()), time_text(samples_ms.back()),
                     time_text(median(samples_ms)));
}

}  // namespace tilesmith
