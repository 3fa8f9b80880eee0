// The workloads that Tilesmith ships. Images are channels-last, and convolution weights are [kernel..., in, out].
#pragma once

#include <vector>

#include "tasks/registry.h"

namespace tilesmith {

std::vector<NamedWorkload> shipped_workloads();

}  // namespace tilesmith
