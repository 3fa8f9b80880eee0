// Times and ratios as people see them. Every page and command shows these, and words them here.
//
//  1. A time says what it rests on. A measured one is the median of its samples, and nothing ever alters it.
//  2. A ratio comes only from times that were taken in turns, since the machine's speed drifts by more than most gains.
//  3. An interval holds the true median in about 19 cases of 20. It assumes nothing about the noise.
#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilesmith {

struct Time {
  // From the most trustworthy to the least.
  enum class Basis {
    Measured,
    Corrected,  // measured, and then scaled for the machine's drift or to what it takes inside the model
    Estimated,  // worked out from the loops, or from other times
  };

  double ms = 0;  // 0 if it is not known
  Basis basis = Basis::Estimated;
  double low_ms = 0;  // both 0 if there is no interval
  double high_ms = 0;
  double when = 0;  // seconds since 1970, or 0

  bool known() const { return ms > 0; }
  bool has_interval() const { return high_ms > 0; }
};

// Fewer samples than this give no interval, and fewer turns no ratio.
constexpr size_t kFewestTurns = 5;

// Samples that were taken in one turn share that moment's luck, so pass the median of each turn.
Time measured_time(const std::vector<double>& samples_ms, double when);
// The same samples, scaled so that their median is `ms`.
Time corrected_time(double ms, const std::vector<double>& samples_ms = {}, double when = 0);
inline Time estimated_time(double ms) { return {ms}; }

// Adds `weight` times a part. A sum rests on its weakest part, and has an interval only if every part has one.
void add_to(Time& sum, const Time& part, double weight = 1);

struct Ratio {
  double value = 1;
  double low = 1;
  double high = 1;
  size_t turns = 0;
  double when = 0;

  // Under half a percent, even a steady lead is as likely to come from where the code lies in memory.
  bool is_gain() const { return low > 1 && value >= 1.005; }
  bool is_loss() const { return high < 1 && value < 0.995; }
  bool differs() const { return is_gain() || is_loss(); }
};

// How many times as fast the second is as the first. The lists pair up by turn.
std::optional<Ratio> speedup_in_turns(const std::vector<double>& first_ms, const std::vector<double>& second_ms,
                                      double when);

// The value that `share` of the samples do not exceed, or 0 if there are none.
double percentile(std::vector<double> samples, double share);

std::string_view to_string(Time::Basis basis);  // "measured", "corrected", "estimated"

// For a cell: "412 us" if measured, "*412 us" if corrected, "~412 us" if estimated, and "-" if not known.
std::string brief_text(const Time& time);
// "412 us (405 us to 431 us), measured 2026-01-05 10:42"
std::string full_text(const Time& time);
// What the marks of brief_text() mean.
constexpr std::string_view kTimeLegend =
    "A time with * is corrected for the machine's drift, and one with ~ is an estimate. The others are as measured.";

std::string brief_text(const std::optional<Ratio>& ratio);  // "1.31x", "no difference" or "-"
// "1.31x (1.25x to 1.40x)", "no difference (0.98x to 1.03x)" or "not timed in turns"
std::string interval_text(const std::optional<Ratio>& ratio);
// The same, and "in 11 turns, 2026-01-05 10:42"
std::string full_text(const std::optional<Ratio>& ratio);

std::string moment_text(double seconds_since_1970);  // "2026-01-05 10:42", in local time

// {"ms", "low_ms", "high_ms", "basis", "when"} and {"ratio", "low", "high", "turns", "when"}, or null.
nlohmann::ordered_json to_json(const Time& time);
nlohmann::ordered_json to_json(const std::optional<Ratio>& ratio);

}  // namespace tilesmith
