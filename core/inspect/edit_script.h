// The shortest way from one list of lines to another.
#pragma once

#include <string>
#include <vector>

namespace tilesmith {

enum class LineEdit { Keep, Remove, Add };

std::vector<LineEdit> edit_script(const std::vector<std::string>& from, const std::vector<std::string>& to);

}  // namespace tilesmith
