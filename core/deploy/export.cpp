#include "deploy/export.h"

#include <algorithm>
#include <chrono>
#include <fstream>

#include "base/cancel.h"
#include "base/files.h"
#include "deploy/export_names.h"
#include "deploy/export_texts.h"
#include "deploy/loaded_model.h"
#include "deploy/staging.h"

namespace tilesmith {
namespace {

// The folder may be a project of the user's, with a CMakeLists.txt of its own.
void refuse_to_overwrite_foreign(const std::filesystem::path& file) {
  std::string first_line;
  if (std::getline(std::ifstream(file), first_line) && first_line.find("Tilesmith") == std::string::npos) {
    fail("{} is not from an export, and would be overwritten; move it, or choose another folder", file.string());
  }
}

// Python takes its cached bytecode for a module of the same length and the same second, though the tensors may differ.
void date_after(const std::filesystem::path& file, const std::filesystem::path& earlier) {
  std::error_code error;
  const auto before = std::filesystem::last_write_time(earlier, error);
  if (error) return;
  const auto least = before + std::chrono::seconds(1);
  if (std::filesystem::last_write_time(file, error) < least) std::filesystem::last_write_time(file, least, error);
}

std::string notice_of(const ExportSummary& summary, const Target& target) {
  if (summary.timed && summary.checked) return {};
  if (!summary.obstacle.empty()) {
    return fmt::format("This export was never {} on its target, {}: the inputs that were tried gave no complete run.",
                       summary.timed ? "checked" : "timed or checked", target.name());
  }
  return fmt::format("This export was never {} on its target, {}.",
                     summary.checked ? "timed"
                     : summary.timed ? "checked"
                                     : "timed or checked",
                     target.name());
}

}  // namespace

std::string_view to_string(ShippedSchedule::Source source) {
  using enum ShippedSchedule::Source;
  return source == Tuned ? "tuned" : source == Borrowed ? "borrowed" : "default";
}

ExportSummary export_program(const Program& program, const std::vector<ShippedSchedule>& schedules,
                             const std::filesystem::path& folder, const std::string& name,
                             const BuildOptions& options) {
  ExportSummary summary{.name = name.empty() ? default_export_name(program.name) : name};
  check_export_name(summary.name);
  std::vector<Steps> steps;
  for (const ShippedSchedule& schedule : schedules) {
    steps.push_back(schedule.steps);
    summary.timed |= schedule.source == ShippedSchedule::Source::Tuned;
  }
  summary.checked = !options.runner.empty() || host_can_run(options.target);
  summary.notice = notice_of(summary, options.target);
  summary.refused = refused_sizes(program);
  std::vector<ExportText> sources = source_texts(program, summary, options.target);
  for (const ExportText& source : sources) refuse_to_overwrite_foreign(folder / source.file);

  Staging staging(folder);
  std::vector<std::string> files{summary.name + ".weights"};
  const BuiltLibrary library = build_library(program, steps, summary.name, staging.path(files.front()), options);
  if (summary.checked) {
    summary.obstacle = LoadedModel(program, library, staging.path(files.front()), options).check().value_or("");
  }
  if (!summary.obstacle.empty()) {
    summary.checked = false;
    summary.notice = notice_of(summary, options.target);
    sources = source_texts(program, summary, options.target);
  }
  summary.weights_bytes = library.weights_bytes;
  summary.workspace_bytes = library.workspace_bytes;
  summary.state_bytes = library.state_bytes;
  summary.peak_live_bytes = library.peak_live_bytes;
  summary.cached_kernels = library.cached_kernels;

  const auto next_file = [&](const std::string& file) { return staging.path(files.emplace_back(file)); };
  write_file(next_file("lib" + summary.name + ".so"), library.shared_library);
  write_file(next_file("lib" + summary.name + ".a"), library.static_library);
  for (const ExportText& source : sources) {
    write_file(next_file(source.file), source.content);
    if (source.file.ends_with(".py")) date_after(staging.path(source.file), folder / source.file);
  }
  write_file(next_file("manifest.json"), manifest_text(program, schedules, summary, options.target));
  throw_if_stopped(options.stop);
  staging.commit(files);
  for (const std::string& file : files) summary.files.push_back(folder / file);
  return summary;
}

}  // namespace tilesmith
