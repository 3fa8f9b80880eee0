// The store's tables, as the list of changes that makes them.
#pragma once

#include <span>

namespace tilesmith {

constexpr int kStoreApplicationId = 0x546c536d;  // "TlSm"

// Entry N takes a store from version N to N + 1. A released entry never changes, and tests/records/versions keeps a
// store of each version.
std::span<const char* const> store_migrations();

}  // namespace tilesmith
