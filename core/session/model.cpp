#include "session/model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/files.h"
#include "compute/varying.h"
#include "onnx/cut.h"
#include "session/extension.h"
#include "tasks/extract.h"
#include "tasks/registry.h"
#include "tasks/sized_program.h"
#include "tasks/task_file.h"
#include "tasks/workload_text.h"
#include "tune/task_shares.h"
#include "tune/weight_budget.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void no_such(const std::string& model, std::string_view kind, const std::string& name) {
  throw UserError(fmt::format("{} has no {} '{}'", model, kind, name), UserError::Kind::Usage);
}

void refuse_dims(const std::string& model, const OpenOptions& options) {
  for (const auto& entry : options.bindings.dims) no_such(model, "symbolic size", entry.first);
}

ModelPtr open_workloads(const std::string& source, const std::string& name, std::vector<Workload> workloads,
                        const OpenOptions& options) {
  for (const auto* names : {&options.bindings.start_at, &options.bindings.stop_at}) {
    for (const std::string& tensor : *names) no_such(name, "graph to cut at", tensor);
  }
  for (const auto& entry : options.bindings.shapes) no_such(name, "resizable input", entry.first);
  for (const auto& entry : options.bindings.shape_ranges) no_such(name, "resizable input", entry.first);
  for (const auto& entry : options.bindings.dim_ranges) no_such(name, "size that can vary, such as", entry.first);
  for (const auto& entry : options.bindings.typical) no_such(name, "varying size", entry.first);
  for (const auto& entry : options.at) no_such(name, "varying size", entry.first);
  for (const auto& entry : options.bindings.states) no_such(name, "output that can be state, such as", entry.first);
  for (const auto& [argument, value] : options.bindings.constants) {
    if (workloads.size() != 1) no_such(name, "input that can be fixed, such as", argument);
    set_constant(workloads.front(), argument, value);
  }
  Model model{source, options, std::nullopt, workload_program(name, workloads)};
  if (options.weight_budget || workloads.size() > 1) share_weight_budget(model.program, options.weight_budget);
  return std::make_shared<const Model>(std::move(model));
}

ModelPtr open_text(const std::string& source, std::string_view text, const std::string& file,
                   const OpenOptions& options) {
  const Workload workload = parse_workload(text, file, options.bindings.dims);
  return open_workloads(source, workload.name, {workload}, options);
}

ModelPtr open_task_file(const std::string& source, const OpenOptions& options) {
  refuse_dims(source, options);
  const Bytes text = read_file(source);
  WorkloadRegistry registry;
  std::vector<Workload> workloads;
  try {
    workloads = load_task_file(as_text(text), registry);
  } catch (const UserError& error) {
    fail("{}: {}", source, error.what());
  }
  return open_workloads(source, fs::path(source).stem().string(), std::move(workloads), options);
}

void suggest_call(const std::string& name) {
  const WorkloadRegistry registry;
  const auto named = std::ranges::find(registry.named(), name, &NamedWorkload::name);
  if (named == registry.named().end()) return;
  throw UserError(fmt::format("{} needs its arguments: {}, as in '{}'", name, named->signature(), named->example),
                  UserError::Kind::Usage);
}

SizeValues chosen_sizes(const Program& program, const std::map<std::string, int64_t>& at) {
  SizeValues sizes = usual_sizes(program);
  for (const auto& [name, value] : at) {
    const auto variable = std::ranges::find(program.variables, name, &SizeVariable::name);
    if (variable == program.variables.end()) no_such(program.name, "varying size", name);
    sizes.at(variable->number) = value;
  }
  if (at.empty()) return sizes;
  if (const Result<int> served = case_at(program, sizes); !served) {
    throw UserError(fmt::format("{}: {}", program.name, served.reason()), UserError::Kind::Usage);
  }
  return sizes;
}

ModelPtr open_onnx(const std::string& source, const OpenOptions& options, const ImportProgress& progress) {
  if (options.precision != DType::Float32 && options.precision != DType::BFloat16) {
    throw UserError(fmt::format("the precision is float32 or bfloat16, not {}", to_string(options.precision)),
                    UserError::Kind::Usage);
  }
  Model model{source, options, import_onnx(fs::path(source), options.bindings, progress), {}};
  ExtractOptions extraction;
  extraction.fuse = options.fuse;
  extraction.precision = options.precision;
  model.program = extract_program(*model.imported, extraction);
  share_weight_budget(model.program, options.weight_budget);
  if (model.is_complete() || model.varies()) model.sizes = chosen_sizes(model.program, options.at);
  return std::make_shared<const Model>(std::move(model));
}

// A size that a bound limits has the name of a tensor.
void require_bounded(const std::vector<ModelPtr>& models, const Bounds& bounds) {
  for (const auto& entry : bounds.by_tensor) {
    const auto has_it = [&](const ModelPtr& model) {
      return model->imported && std::ranges::count(model->imported->graph.values, entry.first, &GraphValue::name) > 0;
    };
    const auto is_open = [](const ModelPtr& model) { return model->imported && !model->imported->unbound.empty(); };
    if (std::ranges::any_of(models, has_it) || std::ranges::any_of(models, is_open)) continue;
    throw UserError(fmt::format("--bound {0}={1}: there is no tensor '{0}'", entry.first, entry.second),
                    UserError::Kind::Usage);
  }
}

const std::string& name_of(const std::string& tensor) { return tensor; }
template <typename Name, typename Value>
const std::string& name_of(const std::pair<Name, Value>& binding) {
  return binding.first;
}

// Copies the bindings of one kind that `source` accepts. Only opening a model tells which names it has, and its cut
// adds to those. With `after_sizes`, they mean something only beside the sizes that `own` has already.
template <typename Bindings>
void take_known(const std::string& source, const OpenOptions& all, Bindings ImportOptions::* kind, OpenOptions& own,
                std::set<std::string>& taken, bool after_sizes = false) {
  const ImportOptions base = after_sizes ? own.bindings : Cut::of(own.bindings).applied_to({});
  for (const auto& entry : all.bindings.*kind) {
    OpenOptions attempt{base};
    (attempt.bindings.*kind).insert((attempt.bindings.*kind).end(), entry);
    try {
      open_model(source, attempt);
    } catch (const UserError& error) {
      if (error.kind() == UserError::Kind::Usage) continue;
    }
    (own.bindings.*kind).insert((own.bindings.*kind).end(), entry);
    taken.insert(name_of(entry));
  }
}

template <typename Bindings>
void require_taken(const Bindings& bindings, const std::set<std::string>& taken, std::string_view kind) {
  for (const auto& entry : bindings) {
    if (taken.contains(name_of(entry))) continue;
    throw UserError(fmt::format("none of the models has the {} '{}'", kind, name_of(entry)), UserError::Kind::Usage);
  }
}

}  // namespace

bool Model::is_complete() const {
  if (imported) return imported->is_complete();
  return std::ranges::none_of(program.tasks, [](const Task& task) { return tilesmith::varies(task.dag); });
}

void Model::require_complete() const {
  if (imported) return imported->require_complete();
  if (!is_complete()) fail("{} holds tasks whose sizes vary, which can be built only as a part of their model", name());
}

Program Model::sized_program() const { return program_at(program, sizes).program; }

ModelPtr model_at(const Model& model, const std::map<std::string, int64_t>& at) {
  Model copy = model;
  copy.options.at = at;
  copy.sizes = chosen_sizes(copy.program, at);
  return std::make_shared<const Model>(std::move(copy));
}

ModelPtr open_model(const std::string& source, const OpenOptions& options, const ImportProgress& progress) {
  std::error_code ignored;
  if (is_workload_call(source) && !fs::exists(source, ignored)) {
    const Workload workload = WorkloadRegistry().find(source);
    refuse_dims(workload.name, options);
    return open_workloads(workload.name, workload.name, {workload}, options);
  }
  if (fs::is_directory(source, ignored)) fail("{} is a folder; name the .onnx file in it", source);
  if (!fs::exists(source, ignored)) suggest_call(source);
  if (has_extension(source, ".workload")) return open_text(source, as_text(read_file(source)), source, options);
  if (has_extension(source, ".json")) return open_task_file(source, options);
  return open_onnx(source, options, progress);
}

ModelPtr open_workload(Workload workload, const OpenOptions& options) {
  const std::string name = workload.name;
  refuse_dims(name, options);
  return open_workloads("", name, {std::move(workload)}, options);
}

ModelPtr open_workload_text(std::string_view text, const std::string& name, const OpenOptions& options) {
  return open_text("", text, name, options);
}

std::vector<ModelPtr> open_models(const std::vector<std::string>& sources, const OpenOptions& options,
                                  const ImportProgress& progress) {
  if (sources.size() == 1) {
    const std::vector<ModelPtr> only = {open_model(sources.front(), options, progress)};
    require_bounded(only, options.bindings.bounds);
    return only;
  }
  std::set<std::string> dims;
  std::set<std::string> inputs;
  std::set<std::string> tensors;
  std::set<std::string> outputs;
  std::set<std::string> varying;
  std::vector<ModelPtr> models;
  for (const std::string& source : sources) {
    OpenOptions own;
    own.fuse = options.fuse;
    own.bindings.bounds = options.bindings.bounds;
    own.bindings.values_are_samples = options.bindings.values_are_samples;
    own.precision = options.precision;
    own.weight_budget = options.weight_budget;
    own.bindings.dim_outranks_shape = options.bindings.dim_outranks_shape;
    take_known(source, options, &ImportOptions::stop_at, own, tensors);
    take_known(source, options, &ImportOptions::start_at, own, tensors);
    take_known(source, options, &ImportOptions::dims, own, dims);
    take_known(source, options, &ImportOptions::shapes, own, inputs);
    take_known(source, options, &ImportOptions::constants, own, inputs);
    take_known(source, options, &ImportOptions::values, own, inputs);
    take_known(source, options, &ImportOptions::dim_ranges, own, dims);
    take_known(source, options, &ImportOptions::shape_ranges, own, inputs);
    take_known(source, options, &ImportOptions::states, own, outputs, true);
    take_known(source, options, &ImportOptions::typical, own, varying, true);
    models.push_back(open_model(source, own, progress));
  }
  require_bounded(models, options.bindings.bounds);
  require_taken(options.bindings.stop_at, tensors, "tensor");
  require_taken(options.bindings.start_at, tensors, "tensor");
  require_taken(options.bindings.dims, dims, "symbolic size");
  require_taken(options.bindings.shapes, inputs, "input");
  require_taken(options.bindings.constants, inputs, "input");
  require_taken(options.bindings.values, inputs, "input");
  require_taken(options.bindings.dim_ranges, dims, "symbolic size");
  require_taken(options.bindings.shape_ranges, inputs, "input");
  require_taken(options.bindings.states, outputs, "output, with an input to feed,");
  require_taken(options.bindings.typical, varying, "typical values in its range of");
  return models;
}

std::vector<Task> merged_tasks(const std::vector<ModelPtr>& models) {
  std::vector<Task> tasks;
  for (const ModelPtr& model : models) merge_tasks(tasks, model->program);
  return tasks;
}

}  // namespace tilesmith
