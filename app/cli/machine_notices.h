// What the user should know about the machine before a long search.
#pragma once

#include <optional>
#include <string>

#include "session/session.h"
#include "target/cpu_counts.h"

namespace tilesmith::cli {

// `given` is --threads, or 0.
std::optional<std::string> threads_notice(const CpuCounts& counts, int given);

std::optional<std::string> store_notice(const Session& session);

}  // namespace tilesmith::cli
