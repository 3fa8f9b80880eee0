#include "pages/export_command.h"

#include <fmt/ranges.h>

#include <vector>

#include "base/shell_word.h"
#include "onnx/cut.h"
#include "session/size_options.h"

namespace tilesmith::ui {

std::string exportCommand(const Settings& settings, const Model& model, const ExportRequest& request) {
  std::vector<std::string> words{"tilesmith", "export"};
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {option, shell_word(value)});
  };
  const std::string source = model.source.empty() ? model.name() + ".workload" : model.source;
  words.push_back(shell_word(source.starts_with('-') ? "./" + source : source));
  add("-o", request.folder.string());
  add("--name", request.name);
  const ImportOptions& bindings = model.options.bindings;
  for (const std::string& word : size_words(sizes_in(bindings))) words.push_back(shell_word(word));
  if (bindings.bounds.general != kDefaultBound) add("--bound", std::to_string(bindings.bounds.general));
  for (const auto& constant : bindings.constants) add("--const", constant.first + "=FILE");
  for (const std::string& word : Cut::of(bindings).words()) words.push_back(shell_word(word));
  if (settings.store != default_store_path()) add("--db", settings.store.string());
  add("--target", settings.target);
  if (settings.threads > 0) add("--threads", fmt::to_string(settings.threads));
  for (const std::string& runner : settings.runners) add("--runner", runner);
  if (settings.slurm_tasks > 0) {
    add("--slurm", fmt::to_string(settings.slurm_tasks));
    if (!settings.srun_options.empty()) words.push_back(shell_word("--srun=" + settings.srun_options));
  }
  if (model.options.precision != DType::Float32) add("--precision", std::string(to_string(model.options.precision)));
  if (const auto& budget = model.options.weight_budget) add("--weight-budget", fmt::to_string(*budget >> 20));
  if (!model.options.fuse) words.emplace_back("--no-fuse");
  if (!settings.winograd) words.emplace_back("--no-winograd");
  if (!settings.cache) words.emplace_back("--no-cache");
  if (request.borrow) words.emplace_back("--borrow");
  if (request.strict) words.emplace_back("--strict");
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace tilesmith::ui
