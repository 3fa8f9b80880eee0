// Lengths of time as people type them.
#pragma once

#include <optional>
#include <string_view>

namespace tilesmith {

// "90", "90s", "1.5m", "1,5 H", "500ms" or "1 hour 30 min". A number with no unit is seconds.
// Gives nothing for other text, or for more than about three years.
std::optional<double> parse_seconds(std::string_view text);

}  // namespace tilesmith
