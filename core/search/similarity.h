// Which tasks are alike enough to share schedules, and how one's choices read in another.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "search/space.h"

namespace tilesmith {

// A DAG, seen through its main stage: the one with the most points.
struct Signature {
  std::string family;           // which axes the stage has and which of them each access uses, without any size
  std::vector<double> extents;  // logarithms: of its axes' extents, then of its indices' coefficients
  int main_stage = 0;
  int stages = 0;
};

Signature signature_of(const Dag& dag);

// 0 for equal tasks, and about 1 for each doubling of an extent. None for tasks of different families.
std::optional<double> distance(const Signature& a, const Signature& b);

// Renumbers the stages that choices name, so that those of one task's main stage apply to the other's.
Picks translate(const Picks& choices, const Signature& from, const Signature& to);

// What turns `base` into `choices`. A decision that only `base` makes is changed to kPreferredOption.
constexpr int64_t kPreferredOption = INT64_MIN;
Picks changes_from(const Picks& base, const Picks& choices);
Picks with_changes(Picks base, const Picks& changes);

}  // namespace tilesmith
