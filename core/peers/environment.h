// A Python environment of Tilesmith's own, for a user who has none with the runtimes in it.
#pragma once

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>

#include "peers/peer.h"

namespace tilesmith {

std::filesystem::path private_environment();  // under the data folder

// Makes a virtual environment in `folder` with the options' Python, unless that is the folder's own, and has pip
// install the runtimes. `on_line` hears what those print. Returns the environment's Python. Throws UserError, or
// Cancelled.
std::string install_peers(const PeerOptions& options, const std::filesystem::path& folder,
                          const std::function<void(const std::string&)>& on_line, const std::stop_token& stop);

}  // namespace tilesmith
