// Shortens a name where it is like its neighbours, so that what tells it from them stays.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tilesmith {

// Leaves out words until `fits`, last first, and those at which it first differs from one of `others` only after all
// the rest. The first word stays, so the result may still be too long.
std::string short_name(const std::string& name, const std::vector<std::string>& others, std::string_view ellipsis,
                       const std::function<bool(const std::string&)>& fits);

}  // namespace tilesmith
