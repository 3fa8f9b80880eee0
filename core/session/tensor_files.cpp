#include "session/tensor_files.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/conversion.h"
#include "base/file_kind.h"
#include "base/files.h"
#include "base/npy.h"
#include "base/random_tensor.h"
#include "deploy/loaded_model.h"
#include "session/extension.h"
#include "tasks/input_buffers.h"
#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> names_of(const Model& model, const std::vector<ValueId> Graph::* values,
                                  const std::vector<BufferId>& buffers, BufferId ProgramState::* kept) {
  std::vector<std::string> names;
  if (model.imported) {
    const Graph& graph = model.imported->graph;
    for (const ValueId value : graph.*values) names.push_back(graph[value].name);
    for (const ProgramState& state : model.program.states) std::erase(names, model.program.buffer(state.*kept).name);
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

SizeValues sizes_beside(const Model& model, const NamedTensors& given) {
  const Program& program = model.program;
  SizeValues sizes = model.sizes;
  const auto take = [&](BufferId id, const std::function<int64_t(size_t, const SizeVariable&)>& value) {
    const Dims dims = program.buffer(id).dims();
    for (size_t d = 0; d < dims.size(); ++d) {
      for (const SizeVariable& variable : dims[d].variables()) {
        if (dims[d] == Size::of(variable)) sizes[variable.number] = value(d, program.variables[variable.number]);
      }
    }
  };
  for (const ProgramState& state : program.states) take(state.past, [](size_t, const auto& size) { return size.low; });
  for (const BufferId id : program.inputs) take(id, [&](size_t, const auto& size) { return model.sizes[size.number]; });
  for (const BufferId id : program.inputs) {
    const auto found = given.find(program.buffer(id).name);
    if (found == given.end() || found->second.shape().size() != program.buffer(id).shape.size()) continue;
    take(id, [&](size_t d, const auto& size) { return std::clamp(found->second.shape()[d], size.low, size.high); });
  }
  return sizes;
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
  return names_of(model, &Graph::inputs, model.program.inputs, &ProgramState::past);
}

std::vector<std::string> output_names(const Model& model) {
  return names_of(model, &Graph::outputs, model.program.outputs, &ProgramState::present);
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

  const Program& program = model.program;
  const std::vector<TensorData> random =
      seed && model.varies() ? random_inputs(program, *seed, sizes_beside(model, given)) : std::vector<TensorData>();
  std::vector<TensorData> inputs;
  for (const BufferId id : program.inputs) {
    const Buffer& buffer = program.buffer(id);
    const auto found = given.find(buffer.name);
    if (found == given.end() && !seed) {
      throw UserError(fmt::format("{0} needs its input '{1}', of {2} {3}; give it with --input {1}=FILE", model.name(),
                                  buffer.name, to_string(buffer.dtype), dims_text(buffer.dims())),
                      UserError::Kind::Usage);
    }
    const TensorData value = found != given.end() ? fitted(found->second, buffer.dtype)
                             : model.varies()     ? random[inputs.size()]
                                                  : random_tensor(buffer.dtype, buffer.shape, *seed + inputs.size());
    require_fit(program, buffer, value);
    inputs.push_back(value);
  }
  return inputs;
}

SizeValues sizes_of_run(const Model& model, const std::vector<TensorData>& inputs) {
  if (!model.varies()) return {};
  std::vector<Shape> shapes;
  for (const TensorData& input : inputs) shapes.push_back(input.shape());
  const Result<SizeValues> sizes = sizes_of_inputs(model.program, shapes);
  if (!sizes) fail("{}: {}", model.name(), sizes.reason());
  return *sizes;
}

NamedTensors named_inputs(const Model& model, const std::vector<TensorData>& inputs,
                          const std::vector<TensorData>& states) {
  const Program& program = model.program;
  NamedTensors named = model.options.bindings.constants;
  named.insert(model.options.bindings.values.begin(), model.options.bindings.values.end());
  for (size_t i = 0; i < inputs.size(); ++i) named[program.buffer(program.inputs[i]).name] = inputs[i];
  for (size_t i = 0; i < states.size(); ++i) named[program.buffer(program.states[i].past).name] = states[i];
  return named;
}

}  // namespace tilesmith
