#include "onnx/unsupported_list.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

namespace tilesmith {

void UnsupportedList::add(const std::string& cause, const std::string& place) {
  const auto [entry, is_new] = places_.try_emplace(cause);
  if (is_new) causes_.push_back(cause);
  if (!place.empty()) entry->second.push_back(place);
}

std::vector<std::string> UnsupportedList::lines() const {
  constexpr size_t kMostPlaces = 3;
  std::vector<std::string> lines;
  for (const std::string& cause : causes_) {
    const std::vector<std::string>& places = places_.at(cause);
    const std::span shown(places.data(), std::min(places.size(), kMostPlaces));
    const std::string rest =
        places.size() > shown.size() ? fmt::format(" and {} more", places.size() - shown.size()) : "";
    lines.push_back(places.empty() ? cause : fmt::format("{} ('{}'{})", cause, fmt::join(shown, "', '"), rest));
  }
  return lines;
}

}  // namespace tilesmith
