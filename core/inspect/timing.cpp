#include "inspect/timing.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "inspect/units.h"
#include "runner/statistics.h"

namespace tilesmith {
namespace {

using Json = nlohmann::ordered_json;

// The sign test's interval: each value lies below the true median with a chance of one half. With five values it is
// their whole range, which holds the median in 15 cases of 16.
std::pair<double, double> interval_of_median(std::vector<double> values) {
  constexpr double kDeviations = 1.96;
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const auto left_out = static_cast<size_t>(std::max(0.0, (count - 1 - kDeviations * std::sqrt(count)) / 2));
  return {values[left_out], values[values.size() - 1 - left_out]};
}

Json number_or_null(double value) { return value > 0 ? Json(value) : Json(); }

}  // namespace

Time measured_time(const std::vector<double>& samples_ms, double when) {
  Time time{.ms = median(samples_ms), .basis = Time::Basis::Measured, .when = when};
  if (samples_ms.size() >= kFewestTurns) std::tie(time.low_ms, time.high_ms) = interval_of_median(samples_ms);
  return time;
}

Time corrected_time(double ms, const std::vector<double>& samples_ms, double when) {
  const Time measured = measured_time(samples_ms, when);
  const double scale = measured.known() ? ms / measured.ms : 0;
  return {ms, Time::Basis::Corrected, measured.low_ms * scale, measured.high_ms * scale, when};
}

void add_to(Time& sum, const Time& part, double weight) {
  if (!part.known()) return;
  const bool bounded = part.has_interval() && (sum.has_interval() || !sum.known());
  sum = {sum.ms + weight * part.ms, sum.known() ? std::max(sum.basis, part.basis) : part.basis,
         bounded ? sum.low_ms + weight * part.low_ms : 0, bounded ? sum.high_ms + weight * part.high_ms : 0,
         std::max(sum.when, part.when)};
}

std::optional<Ratio> speedup_in_turns(const std::vector<double>& first_ms, const std::vector<double>& second_ms,
                                      double when) {
  std::vector<double> ratios = round_ratios(first_ms, second_ms);
  std::erase_if(ratios, [](double ratio) { return !std::isnormal(ratio); });  // too short for the clock
  if (ratios.size() < kFewestTurns) return std::nullopt;
  const auto [low, high] = interval_of_median(ratios);
  return Ratio{median(ratios), low, high, ratios.size(), when};
}

double percentile(std::vector<double> samples, double share) {
  if (samples.empty()) return 0;
  std::ranges::sort(samples);
  const auto rank = static_cast<size_t>(std::ceil(share * static_cast<double>(samples.size())));
  return samples[std::clamp<size_t>(rank, 1, samples.size()) - 1];
}

std::string_view to_string(Time::Basis basis) {
  constexpr std::array<std::string_view, 3> kNames = {"measured", "corrected", "estimated"};
  return kNames.at(static_cast<size_t>(basis));
}

std::string moment_text(double seconds_since_1970) {
  return fmt::format("{:%F %R}", fmt::localtime(static_cast<std::time_t>(seconds_since_1970)));
}

std::string brief_text(const Time& time) {
  constexpr std::array<const char*, 3> kMarks = {"", "*", "~"};
  return time.known() ? kMarks.at(static_cast<size_t>(time.basis)) + time_text(time.ms) : "-";
}

std::string full_text(const Time& time) {
  if (!time.known()) return "not timed";
  std::string text = time_text(time.ms);
  if (time.has_interval()) text += fmt::format(" ({} to {})", time_text(time.low_ms), time_text(time.high_ms));
  text += fmt::format(", {}", to_string(time.basis));
  if (time.when <= 0 || time.basis == Time::Basis::Estimated) return text;
  return text + (time.basis == Time::Basis::Measured ? " " : " from a timing of ") + moment_text(time.when);
}

std::string brief_text(const std::optional<Ratio>& ratio) {
  if (!ratio) return "-";
  return ratio->differs() ? fmt::format("{:.2f}x", ratio->value) : "no difference";
}

std::string interval_text(const std::optional<Ratio>& ratio) {
  if (!ratio) return "not timed in turns";
  return fmt::format("{} ({:.2f}x to {:.2f}x)", brief_text(ratio), ratio->low, ratio->high);
}

std::string full_text(const std::optional<Ratio>& ratio) {
  if (!ratio) return interval_text(ratio);
  return fmt::format("{} in {} turns, {}", interval_text(ratio), ratio->turns, moment_text(ratio->when));
}

Json to_json(const Time& time) {
  if (!time.known()) return {};
  return {{"ms", time.ms},
          {"low_ms", number_or_null(time.low_ms)},
          {"high_ms", number_or_null(time.high_ms)},
          {"basis", to_string(time.basis)},
          {"when", number_or_null(time.when)}};
}

Json to_json(const std::optional<Ratio>& ratio) {
  if (!ratio) return {};
  return {{"ratio", ratio->value},
          {"low", ratio->low},
          {"high", ratio->high},
          {"turns", ratio->turns},
          {"when", number_or_null(ratio->when)}};
}

}  // namespace tilesmith
