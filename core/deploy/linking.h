// What only a builder may call. LLD installs signal handlers, and ends its process when it meets some errors.
#pragma once

#include "compute/dag.h"
#include "runner/messages.h"
#include "schedule/steps.h"
#include "target/target.h"

namespace tilesmith {

// A library for a runner, which packs the weights itself. Throws UserError if the steps are refused.
message::TrialLibrary build_trial(const Dag& dag, const Steps& steps, const Target& target);

message::ModelLibraries link_model(const message::LinkModel& request);

}  // namespace tilesmith
