// How two schedules differ, and which is faster.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/schedule_report.h"
#include "inspect/timing.h"
#include "records/records.h"
#include "tune/manual.h"

namespace tilesmith {

struct Difference {
  std::string name;
  std::string first;  // "-" where only the other has it
  std::string second;
  bool operator==(const Difference&) const = default;
};

// The facts whose values differ.
std::vector<Difference> differences(const std::vector<Fact>& first, const std::vector<Fact>& second);

// A row of two texts side by side.
struct DiffRow {
  enum class Kind { Same, Changed, OnlyFirst, OnlySecond };

  Kind kind = Kind::Same;
  std::string first;
  std::string second;
  bool operator==(const DiffRow&) const = default;
};

// Every line of both texts, aligned. In IR and assembly, lines that differ only in the numbers of their registers and
// labels are the same.
std::vector<DiffRow> diff_lines(std::string_view first, std::string_view second, ScheduleView view);

// A trial's time as the store ranks it, and as it was measured. Neither is known for one that failed.
Time corrected_time(const Trial& trial);
Time measured_time(const Trial& trial);

// How many times as fast the second is as the first.
std::optional<Ratio> speedup_of(const Retiming& timing);

std::string_view verdict_name(
    const std::optional<Ratio>& speedup);  // "first_faster", "second_faster", "no_clear_difference"
// "Trial 12 is 1.31x (1.25x to 1.40x) as fast as trial 3", "No difference (0.98x to 1.03x)" or "No verdict".
std::string verdict_text(const std::optional<Ratio>& speedup, const std::string& first_name,
                         const std::string& second_name);

}  // namespace tilesmith
