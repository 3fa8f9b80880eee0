// Remembers which texts it has seen, in 8 bytes each. A new text passes for a seen one with a chance of size / 2^64.
#pragma once

#include <algorithm>
#include <functional>
#include <string_view>
#include <vector>

namespace tilesmith {

class FingerprintSet {
 public:
  bool contains(std::string_view text) const { return std::ranges::binary_search(sorted_, fingerprint(text)); }

  // False if it was there already.
  bool insert(std::string_view text) {
    const size_t value = fingerprint(text);
    const auto place = std::ranges::lower_bound(sorted_, value);
    if (place != sorted_.end() && *place == value) return false;
    sorted_.insert(place, value);
    return true;
  }

  void erase(std::string_view text) { std::erase(sorted_, fingerprint(text)); }

 private:
  static size_t fingerprint(std::string_view text) { return std::hash<std::string_view>()(text); }

  std::vector<size_t> sorted_;
};

}  // namespace tilesmith
