// Text inside a command that a message offers for copying.
#pragma once

#include <string>
#include <string_view>

namespace tilesmith {

// The text as one word of a shell's command, in quotes only if it needs them.
std::string shell_word(std::string_view text);

}  // namespace tilesmith
