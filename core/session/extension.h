// What kind of file a name stands for.
#pragma once

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <string_view>

namespace tilesmith {

// `extension` is in lower case, with its dot. The file's may be in any case.
inline bool has_extension(const std::filesystem::path& file, std::string_view extension) {
  return std::ranges::equal(file.extension().string(), extension, {},
                            [](unsigned char letter) { return std::tolower(letter); });
}

}  // namespace tilesmith
