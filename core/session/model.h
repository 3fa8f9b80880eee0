// Opens what a user calls a model: an ONNX file, a named workload, a .workload file or a .json file of tasks.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/model.h"
#include "onnx/import.h"
#include "tasks/workload.h"

namespace tilesmith {

struct OpenOptions {
  ImportOptions bindings;                  // a workload reads `dims` and `constants`
  bool fuse = true;                        // or else a task for each operator
  DType precision = DType::Float32;        // see ExtractOptions
  std::map<std::string, int64_t> at = {};  // --at: these take the place of the usual ones in Model::sizes
  // The bytes that faster algorithms may add to the weights. With none, a model gets the usual budget, and a single
  // workload has no limit.
  std::optional<int64_t> weight_budget = {};
};

// Immutable once opened, so threads may share it.
struct Model {
  std::string source;  // as the command line names it; empty for one made in memory
  OpenOptions options;
  // For an ONNX file. Its `unbound` lists the sizes to ask for, and its `unsupported` and nodes what is missing.
  std::optional<ImportedModel> imported;
  Program program;        // of an incomplete model, the tasks whose shapes are known
  SizeValues sizes = {};  // if they vary: those at which single figures are taken

  const std::string& name() const { return program.name; }
  // Whether it can be run and exported. If not, require_complete() throws UserError with all that is missing.
  bool is_complete() const;
  void require_complete() const;
  bool varies() const { return !program.variables.empty(); }
  Program sized_program() const;  // its run at `sizes`
};

using ModelPtr = std::shared_ptr<const Model>;

// These throw UserError, except for unsupported nodes and unbound sizes. A fault in a workload's text is a
// WorkloadTextError.
ModelPtr open_model(const std::string& source, const OpenOptions& options = {}, const ImportProgress& progress = {});
ModelPtr open_workload(Workload workload, const OpenOptions& options = {});
ModelPtr open_workload_text(std::string_view text, const std::string& name, const OpenOptions& options = {});

// Each model takes those of the bindings that it has names for, and a name that none has is an error.
std::vector<ModelPtr> open_models(const std::vector<std::string>& sources, const OpenOptions& options = {},
                                  const ImportProgress& progress = {});

// A copy whose single figures are taken at these sizes. Throws a usage error if the model refuses them.
ModelPtr model_at(const Model& model, const std::map<std::string, int64_t>& at);

// The distinct tasks of the models, in order of appearance, with their weights and runs summed.
std::vector<Task> merged_tasks(const std::vector<ModelPtr>& models);

}  // namespace tilesmith
