#include "deploy/formula_table.h"

#include <tuple>
#include <utility>

#include "base/error.h"

namespace tilesmith {
namespace {

using Kind = SizeStep::Kind;

ts_operation operation_of(Kind kind) {
  switch (kind) {
    case Kind::Add: return TS_ADD;
    case Kind::Multiply: return TS_MULTIPLY;
    case Kind::Divide: return TS_DIVIDE;
    case Kind::Min: return TS_MIN;
    case Kind::Max: return TS_MAX;
    case Kind::Constant:
    case Kind::Variable: break;
  }
  broken("only an operation combines sizes");
}

}  // namespace

ts_size FormulaTable::add(const Size& size) {
  if (size.is_fixed()) return {size.fixed()};
  if (size.constant() != 0) return combine(Kind::Add, add(size - size.constant()), {size.constant()});
  if (const auto found = sizes_.find(size); found != sizes_.end()) return found->second;
  std::vector<ts_size> stack;
  for (const SizeStep& step : size.steps()) {
    if (step.kind == Kind::Constant) {
      stack.push_back({step.value});
    } else if (step.kind == Kind::Variable) {
      check(TS_FIRST_VARIABLE + step.value < first_slot_, "a size has only the program's variables");
      stack.push_back({0, TS_FIRST_VARIABLE + step.value});
    } else {
      const ts_size second = stack.back();
      stack.pop_back();
      stack.back() = combine(step.kind, stack.back(), second);
    }
  }
  return sizes_[size] = stack.back();
}

ts_size FormulaTable::combine(Kind kind, ts_size a, ts_size b) {
  if (kind != Kind::Divide && std::tie(a.slot, a.constant) < std::tie(b.slot, b.constant)) std::swap(a, b);
  const bool is_extreme = kind == Kind::Min || kind == Kind::Max;
  if ((a.slot == 0 && b.slot == 0) || (kind == Kind::Add && b.slot == 0) || (is_extreme && a.slot == b.slot)) {
    return {combine_sizes(kind, a.constant, b.constant), a.slot};
  }
  if (kind == Kind::Multiply && b.slot == 0 && b.constant == 1) return a;
  const auto [known, is_new] = slots_.try_emplace({operation_of(kind), a.constant, a.slot, b.constant, b.slot},
                                                  first_slot_ + std::ssize(formulas_));
  if (is_new) formulas_.push_back({operation_of(kind), a, b});
  return {0, known->second};
}

void FormulaTable::forget_from(int64_t position) {
  std::erase_if(slots_, [&](const auto& entry) { return entry.second >= first_slot_ + position; });
  std::erase_if(sizes_, [&](const auto& entry) { return entry.second.slot >= first_slot_ + position; });
}

}  // namespace tilesmith
