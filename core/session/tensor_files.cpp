#include "session/tensor_files.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/conversion.h"
#include "base/file_kind.h"
#include "base/files.h"
#include "base/npy.h"
#include "base/random_tensor.h"
#include "session/extension.h"
#include "tasks/input_buffers.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> names_of(const Model& model, const std::vector<ValueId> Graph::* values,
                                  const std::vector<BufferId>& buffers) {
  std::vector<std::string> names;
  if (model.imported) {
    const Graph& graph = model.imported->graph;
    for (const ValueId value : graph.*values) names.push_back(graph[value].name);
  } else {
    for (const BufferId buffer : buffers) names.push_back(model.program.buffer(buffer).name);
  }
  return names;
}

NamedTensors read_numbered(const fs::path& folder, std::string_view stem, const std::vector<std::string>& names) {
  NamedTensors tensors;
  for (size_t position = 0; position < names.size(); ++position) {
    for (const char* extension : {"npy", "pb"}) {
      const fs::path file = folder / fmt::format("{}_{}.{}", stem, position, extension);
      if (fs::exists(file)) tensors.emplace(names[position], read_tensor_file(file));
    }
  }
  return tensors;
}

}  // namespace

TensorData read_tensor_file(const fs::path& path) {
  if (has_extension(path, ".pb")) return read_onnx_tensor(path);
  const Bytes content = read_file(path);
  try {
    return parse_npy(content);
  } catch (const UserError& error) {
    const FileKind kind = file_kind(as_text(content));
    if (kind != FileKind::Npy && kind != FileKind::Unknown) {
      fail("{}: this is not a .npy file: {}", path.string(), file_kind_text(kind));
    }
    fail("{}: {}", path.string(), error.what());
  }
}

std::vector<std::string> input_names(const Model& model) {
  return names_of(model, &Graph::inputs, model.program.inputs);
}

std::vector<std::string> output_names(const Model& model) {
  return names_of(model, &Graph::outputs, model.program.outputs);
}

TestData read_test_data(const fs::path& folder, const Model& model) {
  if (!fs::is_directory(folder)) fail("{} is not a folder", folder.string());
  TestData data{read_numbered(folder, "input", input_names(model)),
                read_numbered(folder, "output", output_names(model))};
  if (data.inputs.empty() && data.outputs.empty()) {
    fail("{} holds no input_N or output_N file, as .npy or .pb", folder.string());
  }
  for (const auto& fixed : model.options.bindings.constants) data.inputs.erase(fixed.first);
  return data;
}

std::vector<ModelPtr> carrying_inputs(const std::vector<ModelPtr>& models, const NamedTensors& inputs) {
  if (inputs.empty()) return models;
  std::vector<ModelPtr> result;
  std::vector<std::string> names;
  for (const ModelPtr& model : models) {
    Model copy = *model;
    carry_inputs(copy.program, inputs);
    for (const std::string& name : input_names(copy)) names.push_back(name);
    result.push_back(std::make_shared<const Model>(std::move(copy)));
  }
  for (const auto& input : inputs) {
    if (std::ranges::find(names, input.first) != names.end()) continue;
    throw UserError(fmt::format("there is no input '{}'; there are {}", input.first, fmt::join(names, ", ")),
                    UserError::Kind::Usage);
  }
  return result;
}

std::vector<TensorData> ordered_inputs(const Model& model, const NamedTensors& given, std::optional<uint64_t> seed) {
  const std::vector<std::string> names = input_names(model);
  for (const auto& entry : given) {
    const bool was_imported = model.imported && model.options.bindings.values.contains(entry.first);
    if (was_imported || std::ranges::find(names, entry.first) != names.end()) continue;
    throw UserError(fmt::format("{} has no input '{}'; it has {}", model.name(), entry.first, fmt::join(names, ", ")),
                    UserError::Kind::Usage);
  }

  std::vector<TensorData> inputs;
  for (const BufferId id : model.program.inputs) {
    const Buffer& buffer = model.program.buffer(id);
    const auto found = given.find(buffer.name);
    if (found == given.end() && !seed) {
      throw UserError(fmt::format("{0} needs its input '{1}', of {2} {3}; give it with --input {1}=FILE", model.name(),
                                  buffer.name, to_string(buffer.dtype), shape_text(buffer.shape)),
                      UserError::Kind::Usage);
    }
    const TensorData value = found != given.end() ? fitted(found->second, buffer.dtype)
                                                  : random_tensor(buffer.dtype, buffer.shape, *seed + inputs.size());
    require_fit(model.program, buffer, value);
    inputs.push_back(value);
  }
  return inputs;
}

}  // namespace tilesmith
