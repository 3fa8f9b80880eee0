// Puts the formula that widens weights in the place of a load of its result, through any views between the two.
#pragma once

#include <optional>

#include "graph/dataflow.h"

namespace tilesmith {

// Whether it is computed, as float32, from narrow weights: see FlowTensor::keeps_narrow.
bool is_widening(const FlowTensor& tensor);

// `stage` reads `wide`, a widening or a view of one, in one place. Blocks that a reshape hides get an axis of their
// own. Gives nothing if no axes can tell them apart.
std::optional<Stage> with_widening_inlined(const Dataflow& flow, Stage stage, TensorId wide);

}  // namespace tilesmith
