// Judges a run of a quantised model layer by layer. Two right runs can round a value near a tie in different ways, and
// the layers after it spread that step far beyond any tolerance. So a reference computes each layer from the judged
// run's own earlier layers, and each integer must be what it gives from a float that is within the tolerance.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/tensor_check.h"
#include "session/model.h"
#include "session/tensor_files.h"

namespace tilesmith {

bool is_quantized(const Model& model);  // it rounds floats to integers as it runs

// Where one layer ends: the integers that a node rounds floats to, what DequantizeLinear makes of them, and the input
// of a node that finds its own scale.
std::vector<std::string> layer_ends(const Model& model);

struct LayerCheck {
  std::optional<TensorCheck> first_fault;  // the earliest in the model
  int node = -1;                           // that makes it: a position in Graph::nodes
  int64_t tensors = 0;                     // of integers
  int64_t ties = 0;                        // their elements that the reference rounds the other way
};

// Builds a program without tuning, and runs it on each set of inputs.
using TensorSets = std::vector<std::vector<TensorData>>;
using RunProgram = std::function<TensorSets(const Program& program, const TensorSets& inputs)>;

// The model's sizes are fixed. `run` has those of its outputs and of layer_ends() that are to be judged. `inputs` are
// in the order of the model's program.
LayerCheck check_by_layers(const Model& model, const std::vector<TensorData>& inputs, const NamedTensors& run,
                           const Tolerance& tolerance, const RunProgram& run_program);

// Passes the failed checks of outputs, now that `layers` has found nothing but ties behind them.
void excuse_by_ties(std::vector<TensorCheck>& outputs, const LayerCheck& layers, std::string_view remark = {});

}  // namespace tilesmith
