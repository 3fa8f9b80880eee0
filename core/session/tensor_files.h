// The tensors that users give to `run` and `check`.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "session/model.h"

namespace tilesmith {

using NamedTensors = std::map<std::string, TensorData>;

// A .npy file, or an ONNX .pb file.
TensorData read_tensor_file(const std::filesystem::path& path);

// In the model's order, without its state. They are known even while sizes are unbound.
std::vector<std::string> input_names(const Model& model);
std::vector<std::string> output_names(const Model& model);

struct TestData {
  NamedTensors inputs;
  NamedTensors outputs;
};

// Reads input_N and output_N, as .npy or .pb, from a folder such as ONNX's test_data_set_0 or one that `run` wrote.
TestData read_test_data(const std::filesystem::path& folder, const Model& model);

// Copies of the models whose tasks are timed on these values of their inputs, and not on random ones.
std::vector<ModelPtr> carrying_inputs(const std::vector<ModelPtr>& models, const NamedTensors& inputs);

// Follows Program::inputs. Throws UserError if a name is unknown, or a type or shape does not fit. An input that is
// not given gets random values if there is a seed, and is otherwise an error. Where sizes vary, it takes those of the
// given inputs and of a state at its start, and otherwise Model::sizes.
std::vector<TensorData> ordered_inputs(const Model& model, const NamedTensors& given,
                                       std::optional<uint64_t> seed = std::nullopt);

// Of a first run on these inputs. Throws UserError if the model refuses them.
SizeValues sizes_of_run(const Model& model, const std::vector<TensorData>& inputs);

// All that another runtime needs for a run. `states` follows Program::states.
NamedTensors named_inputs(const Model& model, const std::vector<TensorData>& inputs,
                          const std::vector<TensorData>& states);

}  // namespace tilesmith
