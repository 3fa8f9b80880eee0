// Builds a whole model as an export would be, and watches it run.
#pragma once

#include <stop_token>

#include "inspect/timeline.h"
#include "session/session.h"

namespace tilesmith {

// Times it for about `seconds`, traces it for half as long, and stores nothing. The model is complete.
Timeline trace_model(const Session& session, const Model& model, double seconds = 1, std::stop_token stop = {},
                     const ProgressFunction& progress = {});

}  // namespace tilesmith
