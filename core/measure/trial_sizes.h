// Chooses how large a quantised task's random arguments are. Its integers take their whole range, and its scales bring
// each value that is quantised to the middle of that range. With arbitrary scales every output would saturate, and a
// wrong kernel would pass.
#pragma once

#include <map>
#include <optional>

#include "compute/dag.h"

namespace tilesmith {

struct TrialSize {
  float scale = 1;              // as in message::TrialArgument
  std::optional<double> value;  // of a tensor with one element, in the place of a random one
};

// Empty for a task that converts no narrow integers.
std::map<TensorId, TrialSize> trial_sizes(const Dag& dag);

}  // namespace tilesmith
