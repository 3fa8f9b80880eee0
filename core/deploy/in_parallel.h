// Shares a build's jobs among this machine's cores.
#pragma once

#include <functional>
#include <string_view>

#include "deploy/build.h"

namespace tilesmith {

// Does jobs 0 to count - 1, reports progress as `activity`, and rethrows the first exception.
void in_parallel(std::string_view activity, size_t count, const BuildOptions& options,
                 const std::function<void(size_t)>& job);

}  // namespace tilesmith
