#include "tune/budget.h"

#include <algorithm>

namespace tilesmith {
namespace {

// Stands in for the clock, which must not steer a run that has no time budget.
constexpr double kSecondsPerTrial = 0.05;
constexpr double kShareForVariants = 0.16;
constexpr int kMostVariants = 6;
constexpr double kMostClosingShare = 0.3;
constexpr double kHopelessShare = 0.45;  // of the time: two variants that should take more are not built
constexpr double kGraceSeconds = 1;

}  // namespace

double verdict_seconds(double run_seconds) { return std::clamp(0.02 * run_seconds, 0.2, 2.0); }

Budget::Budget(const TuneOptions& options, double variant_seconds)
    : seconds_(options.seconds),
      trials_(options.trials),
      variant_seconds_(options.confirm_in_model ? variant_seconds : 0) {
  if (seconds_ && 2 * variant_seconds_ > kHopelessShare * *seconds_ + kGraceSeconds) variant_seconds_ = 0;
}

double Budget::fraction(const Spent& spent) const {
  const double of_time = seconds_ ? spent.seconds / std::max(*seconds_, 1e-9) : 0;
  if (!trials_) return of_time;
  return std::max(of_time, static_cast<double>(spent.trials) / static_cast<double>(std::max<int64_t>(*trials_, 1)));
}

std::optional<double> Budget::search_seconds_left(const Spent& spent) const {
  if (!seconds_) return std::nullopt;
  const double closing = confirms() ? variants(spent) * variant_seconds_ + confirming_seconds(spent) : 0;
  return *seconds_ - std::min(closing + verdict_seconds(*seconds_), kMostClosingShare * *seconds_) - spent.seconds;
}

std::optional<double> Budget::seconds_left(const Spent& spent) const {
  return seconds_ ? std::optional(*seconds_ - verdict_seconds(*seconds_) - spent.seconds) : std::nullopt;
}

std::optional<double> Budget::confirming_deadline(const Spent& spent) const {
  return seconds_ ? std::optional(std::max(*seconds_left(spent), 0.0) + kGraceSeconds) : std::nullopt;
}

double Budget::confirming_seconds(const Spent& spent) const {
  return std::clamp(0.04 * seconds_.value_or(spent.seconds), 0.2, 4.0);
}

int Budget::variants(const Spent& spent) const {
  const double seconds = kShareForVariants * seconds_.value_or(kSecondsPerTrial * static_cast<double>(spent.trials));
  return confirms() ? static_cast<int>(std::clamp<double>(seconds / variant_seconds_, 2, kMostVariants)) : 0;
}

}  // namespace tilesmith
