// Names of sizes that spell a formula of other names, as "past_sequence_length + sequence_length" does.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "base/size.h"

namespace tilesmith {

// Whole numbers and names, joined by +, -, * and //, with brackets. Nothing if `name` is any other text, is one name
// alone, or holds a name for which `size_of` has nothing.
std::optional<Size> spelled_size(std::string_view name,
                                 const std::function<std::optional<Size>(std::string_view)>& size_of);

}  // namespace tilesmith
