#include "tune/budget.h"

#include <algorithm>

namespace tilesmith {
namespace {

// Stands in for the clock, which must not steer a run that has no time budget.
constexpr double kSecondsPerTrial = 0.05;

}  // namespace

Budget::Budget(const TuneOptions& options, double variant_seconds)
    : seconds_(options.seconds),
      trials_(options.trials),
      variant_seconds_(options.confirm_in_model ? variant_seconds : 0) {}

double Budget::fraction(const Spent& spent) const {
  const double of_time = seconds_ ? spent.seconds / std::max(*seconds_, 1e-9) : 0;
  if (!trials_) return of_time;
  return std::max(of_time, static_cast<double>(spent.trials) / static_cast<double>(std::max<int64_t>(*trials_, 1)));
}

std::optional<double> Budget::search_seconds_left(const Spent& spent) const {
  if (!seconds_) return std::nullopt;
  const double variants = affords_runner_up(spent) ? 3 : 2;
  const double closing = confirms() ? variants * variant_seconds_ + confirming_seconds(spent) : 0;
  return *seconds_ - std::min(closing, 0.25 * *seconds_) - spent.seconds;
}

double Budget::confirming_seconds(const Spent& spent) const {
  return std::clamp(0.04 * seconds_.value_or(spent.seconds), 0.2, 4.0);
}

bool Budget::affords_runner_up(const Spent& spent) const {
  return 3 * variant_seconds_ < 0.1 * seconds_.value_or(kSecondsPerTrial * static_cast<double>(spent.trials));
}

}  // namespace tilesmith
