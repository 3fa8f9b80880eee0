// Operators whose output's size is decided by values. They work where those values are known at import.
#pragma once

#include <string_view>

namespace tilesmith {

// Whether `op` is one of them, and this input is such a value.
bool decides_output_size(std::string_view op, int input);

}  // namespace tilesmith
