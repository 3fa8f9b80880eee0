// Positions in a list, as distinct types.
#pragma once

#include <compare>
#include <cstddef>

namespace tilesmith {

template <typename Tag>
struct Id {
  int value = -1;

  constexpr Id() = default;
  template <typename Integer>
  constexpr explicit Id(Integer position) : value(static_cast<int>(position)) {}

  constexpr bool valid() const { return value >= 0; }
  constexpr size_t index() const { return static_cast<size_t>(value); }
  auto operator<=>(const Id&) const = default;
};

}  // namespace tilesmith
