// The reference evaluator: what a DAG means, with no schedule and no generated code.
#pragma once

#include <span>
#include <vector>

#include "compute/dag.h"

namespace tilesmith {

// Runs every stage. `arguments` follows Dag::arguments(); each points at Tensor::span_bytes() bytes, laid out by
// the tensor's strides. Sums are accumulated in double precision. It does some 50 million operations a second.
void evaluate(const Dag& dag, std::span<void* const> arguments);

// The same on dense row-major values, whatever the DAG's strides: takes the inputs and constants, gives the outputs.
std::vector<TensorData> evaluate(const Dag& dag, const std::vector<TensorData>& inputs);

struct OutputSample {
  int argument;    // a position in Dag::arguments()
  int64_t offset;  // in elements from the argument's start
  Scalar value;
};

// Evaluates up to `count` points of each stage that writes an output, corners first, computing only the elements
// that they need. `inputs` are the inputs and constants, laid out by their strides.
std::vector<OutputSample> sample_outputs(const Dag& dag, std::span<const void* const> inputs, int count, uint64_t seed);

}  // namespace tilesmith
