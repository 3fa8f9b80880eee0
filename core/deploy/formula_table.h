// Turns sizes into the small program that an exported library evaluates. Parts that several sizes share are there once.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "base/size.h"
#include "runtime/plan.h"

namespace tilesmith {

class FormulaTable {
 public:
  explicit FormulaTable(int64_t variable_count) : first_slot_(TS_FIRST_VARIABLE + variable_count) {}

  ts_size add(const Size& size);
  // Constants give a constant.
  ts_size combine(SizeStep::Kind kind, ts_size a, ts_size b);

  // What is added from now on reads none of the formulas from `position` on, so a run may skip those.
  void forget_from(int64_t position);

  const std::vector<ts_formula>& formulas() const { return formulas_; }

 private:
  int64_t first_slot_;
  std::vector<ts_formula> formulas_;
  std::map<std::array<int64_t, 5>, int64_t> slots_;  // by a formula's fields
  std::map<Size, ts_size, Size::Before> sizes_;
};

}  // namespace tilesmith
