// How two schedules differ, and which is faster.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/schedule_report.h"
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

// What two good trials' stored times say. They were not timed side by side, so it takes a wide gap to be clear.
Retiming stored_timing(const Trial& first, const Trial& second);

std::string_view to_string(Retiming::Verdict verdict);  // "first_faster", "second_faster", "no_clear_difference"
// "Trial 12 is 1.31x as fast as trial 3", or "No clear difference".
std::string verdict_text(const Retiming& timing, const std::string& first_name, const std::string& second_name);

}  // namespace tilesmith
