// What tilesmith-builder does.
#pragma once

#include "runner/service.h"

namespace tilesmith {

Service builder_service();

}  // namespace tilesmith
