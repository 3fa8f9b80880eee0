// Where a small error does not stay small. Passes round differently and kernels flush subnormals only elsewhere.
#pragma once

#include <vector>

#include "graph/dataflow.h"
#include "passes/value_facts.h"

namespace tilesmith {

// What a change in the last bit of a tensor can do.
enum class Stake {
  None,
  Output,  // it shows in an output of the model, where x / x should be 1
  Jump,    // it reaches a step or the edge of a domain: floor(6 / 3) is 2, but 6 * (1 / 3) need not reach 2
};

// For each tensor.
std::vector<Stake> last_bit_stakes(const Dataflow& flow, const ValueFacts& facts);

// Whether a convolution or matrix product must be computed as the model writes it. That needs a stake, and a last bit
// to keep: a box filter sums bytes exactly, while a sum with trained weights rounds differently in each schedule.
bool must_stay_exact(const Dataflow& flow, const FlowTensor& product, Stake stake);

// For each tensor: whether computing it makes or reads a value for which it matters if it is subnormal or zero, as it
// does for a divisor or before a logarithm.
std::vector<bool> needing_subnormals(const Dataflow& flow, const ValueFacts& facts);

// Whether a tensor is apt to meet subnormals in bulk, which some cores take a hundred cycles over: a product, with the
// weights of dead channels, or the sum of a masked softmax.
bool gains_by_flushing(const FlowTensor& tensor, const ValueFacts& facts);

}  // namespace tilesmith
