// What a node needs of sizes that may vary. If no run can meet a need, the node fails with the message. Otherwise the
// runs that do not meet it are refused.
#pragma once

#include <utility>

#include "ops/operator.h"

namespace tilesmith {

template <typename... Args>
void require_at_most(OpContext& op, const Size& a, const Size& b, fmt::format_string<const Args&...> otherwise,
                     const Args&... args) {
  const auto need = [&] {
    return a.is_fixed() ? fmt::format("needs {} >= {}", b, a) : fmt::format("needs {} <= {}", a, b);
  };
  op.require(at_most(a, b), need, [&] { return fmt::format(otherwise, args...); });
}

// Gives the simpler formula of the two.
template <typename... Args>
Size require_equal(OpContext& op, const Size& a, const Size& b, fmt::format_string<const Args&...> otherwise,
                   const Args&... args) {
  std::optional<Size> both = op.unify(a, b);
  if (!both) fail(otherwise, args...);
  return *std::move(both);
}

// Gives the quotient. `parts` is positive.
template <typename... Args>
Size require_multiple(OpContext& op, const Size& size, int64_t parts, fmt::format_string<const Args&...> otherwise,
                      const Args&... args) {
  op.require(
      at_most(remainder(size, parts), 0), [&] { return fmt::format("needs {} to be a multiple of {}", size, parts); },
      [&] { return fmt::format(otherwise, args...); });
  return floor_div(size, parts);
}

}  // namespace tilesmith
