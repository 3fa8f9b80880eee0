// Learns from one run on sample inputs what random values cannot tell: a loop's trips, the branches that are taken, and
// the sizes that data decides.
#pragma once

#include <stop_token>

#include "session/session.h"
#include "session/tensor_files.h"

namespace tilesmith {

// A copy that is checked and timed on these inputs, wherever its sizes are theirs. Those that are not given are random.
// A program with no control comes back as it is.
Program with_sample(const Model& model, const NamedTensors& inputs);

// Likewise, and its tasks are weighed by what that run does. Their keys stay as they are, so what is tuned with a
// sample is found without it. Throws UserError if the run gets a status or does not end.
ModelPtr observed_on(const Session& session, const ModelPtr& model, const NamedTensors& inputs,
                     std::stop_token stop = {});

}  // namespace tilesmith
