#include "ops/index_range.h"

#include <algorithm>
#include <optional>

namespace tilesmith {

void require_indices(OpContext& op, const Array& indices, const Size& low, const Size& high) {
  const auto require_within = [&](const Size& index) {
    const auto text = [&](std::string_view form) {
      return [&, form] { return fmt::format(fmt::runtime(form), index, low, high); };
    };
    for (const Size& condition : {at_most(low, index), at_most(index, high)}) {
      op.require(condition, text("needs the index {} to be from {} to {}"),
                 text("the index {} is out of range: it takes indices from {} to {}"));
    }
  };
  const Dims sizes = op.definition(indices).size_values;
  const std::optional<TensorData> values = op.known(indices);
  if (!values && op.is_called()) return;
  if (!values && sizes.empty()) return op.check_in_each_run(indices, low, high);
  for (const Size& index : sizes) require_within(index);
  // Of those that only some sizes allow, the two extremes speak for all.
  Interval reach = {low.high(), high.low()};
  for (int64_t i = 0; values && i < values->size(); ++i) {
    const int64_t index = values->integer_at(i);
    if (index < low.low() || index > high.high()) require_within(index);
    reach = {std::min(reach.low, index), std::max(reach.high, index)};
  }
  if (reach.low < low.high()) require_within(reach.low);
  if (reach.high > high.low()) require_within(reach.high);
}

void require_positions(OpContext& op, const Array& positions, const Size& count) {
  if (positions.size() == 0) return;
  if (op.decide(less(count, 1))) fail("an empty axis cannot be indexed");
  require_indices(op, positions, 0, count - 1);
}

}  // namespace tilesmith
