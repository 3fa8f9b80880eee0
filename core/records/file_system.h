// Whether a file may be shared with other machines.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace tilesmith {

// "NFS", "Lustre" and so on, or none for a local one. For a file that is not there yet, where it would be.
std::optional<std::string_view> network_file_system(const std::filesystem::path& file);

}  // namespace tilesmith
