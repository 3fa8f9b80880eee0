// Compares what one call of a loaded model wrote with the reference evaluator, at sampled points.
#pragma once

#include <string>
#include <vector>

#include "tasks/program.h"

namespace tilesmith {

// `dag` is the call's task, at the fixed sizes of that run. `fetched` has each argument as it was after the call,
// except for those that are constant buffers. Returns the first difference in words, or nothing.
std::string difference_in(const Program& program, const Call& call, const Dag& dag, const std::vector<Bytes>& fetched);

}  // namespace tilesmith
