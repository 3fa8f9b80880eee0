#include "ops/index_range.h"

#include <optional>

namespace tilesmith {

void require_indices(OpContext& op, const Array& indices, Interval allowed) {
  const std::optional<TensorData> values = op.known(indices);
  if (!values && !op.is_called()) op.check_in_each_run(indices, allowed);
  for (int64_t i = 0; values && i < values->size(); ++i) {
    const int64_t index = values->integer_at(i);
    if (index >= allowed.low && index <= allowed.high) continue;
    fail("the index {} is out of range: it takes indices from {} to {}", index, allowed.low, allowed.high);
  }
}

void require_positions(OpContext& op, const Array& positions, int64_t count) {
  if (positions.size() == 0) return;
  if (count == 0) fail("an empty axis cannot be indexed");
  require_indices(op, positions, {0, count - 1});
}

}  // namespace tilesmith
