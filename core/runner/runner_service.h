// What tilesmith-runner does.
#pragma once

#include "runner/service.h"

namespace tilesmith {

Service runner_service();

}  // namespace tilesmith
