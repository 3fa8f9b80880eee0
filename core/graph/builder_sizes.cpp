// The part of FlowBuilder that reasons about sizes that vary.
#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "graph/control_builder.h"
#include "graph/size_search.h"

namespace tilesmith {
namespace {

// Whether it holds on one stretch of one variable's range, and nowhere else.
bool is_a_range(const Size& condition) {
  const std::optional<std::vector<int64_t>> turns = turning_points(condition, 2);
  if (!turns || turns->empty()) return false;
  return turns->size() == 1 || always(condition.substitute([&](const SizeVariable&) { return turns->front(); }));
}

// The lower bound comes first, so that an axis of this size stays inside both tensors at their bounds too.
const Size& simpler(const Size& a, const Size& b) {
  const auto rank = [](const Size& size) { return std::tuple(!size.is_fixed(), size.high(), size.steps().size()); };
  return rank(b) < rank(a) ? b : a;
}

// Whether `size` is 1 in every run, where it matters: beside `other`, which is not.
bool is_stretched(const FlowBuilder& builder, const Size& size, const Size& other) {
  if (size.is_fixed()) return size == 1;
  const FlowSizes& known = builder.flow().sizes;
  const Size is_one = equal(size, 1);
  if (builder.is_from_data(size)) return false;
  if (known.settled || builder.holds(at_most(is_one, equal(other, 1))) || !builder.decide(is_one)) return false;
  // Array::broadcast needs the constant 1, which a tensor is sure to get only if this is known from the start.
  if (std::ranges::find(known.assumed, is_one) == known.assumed.end()) throw Undecided{is_one};
  return true;
}

}  // namespace

bool FlowBuilder::holds(const Size& condition) const {
  if (condition.is_fixed()) return always(condition);
  FlowSizes& known = flow_.sizes;
  if (const auto found = known.proved.find(condition); found != known.proved.end()) return found->second;
  std::vector<Size> facts = known.assumed;
  for (const SizeCheck& check : known.required) facts.push_back(check.holds);
  std::ranges::copy(flow_.control.blocks.back().facts, std::back_inserter(facts));
  return known.proved[condition] = follows(condition, facts);
}

bool FlowBuilder::decide(const Size& condition) const {
  if (holds(condition)) return true;
  if (holds(1 - condition)) return false;
  if (!is_from_data(condition)) throw Undecided{condition};
  const bool is_usual = condition.typical() != 0;
  FlowBuilder own = *this;
  ControlBuilder(own).add_need({is_usual ? condition : 1 - condition,
                                flow_.control.node + " is not supported at the sizes that this data gives it"});
  return is_usual;
}

Size FlowBuilder::least(const Size& a, const Size& b) const {
  return holds(at_most(a, b)) ? a : holds(at_most(b, a)) ? b : min(a, b);
}

Size FlowBuilder::greatest(const Size& a, const Size& b) const {
  return holds(at_most(b, a)) ? a : holds(at_most(a, b)) ? b : max(a, b);
}

void FlowBuilder::require(const Size& condition, const std::function<std::string()>& need,
                          const std::function<std::string()>& otherwise) {
  if (holds(condition)) return;
  if (holds(1 - condition)) fail("{}", otherwise());
  if (flow_.control.depth > 0 || is_from_data(condition)) {
    return ControlBuilder(*this).add_need({condition, flow_.control.node + " " + need()});
  }
  // Over a narrower range, formulas are simpler and bounds tighter. The import fails on the rest, and so refuses it.
  if (!flow_.sizes.settled && is_a_range(condition)) throw Undecided{condition};
  flow_.sizes.required.push_back({condition, need()});
  std::erase_if(flow_.sizes.proved, [](const auto& entry) { return !entry.second; });
}

std::optional<Size> FlowBuilder::unify(const Size& a, const Size& b) {
  if (a == b) return a;
  const Size same = equal(a, b);
  if (holds(1 - same)) return std::nullopt;
  const auto need = [&] { return fmt::format("needs {} = {}", a, b); };
  require(same, need, need);
  return simpler(a, b);
}

std::optional<Dims> FlowBuilder::unify_shapes(const Dims& a, const Dims& b) {
  const auto may_be_equal = [&](const Size& x, const Size& y) { return x == y || !holds(1 - equal(x, y)); };
  if (!std::ranges::equal(a, b, may_be_equal)) return std::nullopt;
  Dims both;
  for (size_t d = 0; d < a.size(); ++d) {
    const std::optional<Size> size = unify(a[d], b[d]);
    if (!size) return std::nullopt;
    both.push_back(*size);
  }
  return both;
}

Dims FlowBuilder::broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (size_t d = 0; d < shorter.size(); ++d) {
    Size& size = result[result.size() - shorter.size() + d];
    if (size == shorter[d] || shorter[d] == 1) continue;
    if (is_stretched(*this, size, shorter[d])) {
      size = shorter[d];
    } else if (!is_stretched(*this, shorter[d], size)) {
      const std::optional<Size> both = unify(size, shorter[d]);
      if (!both) fail("the shapes {} and {} do not match", dims_text(a), dims_text(b));
      size = *both;
    }
  }
  return result;
}

}  // namespace tilesmith
