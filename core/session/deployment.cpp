#include "session/deployment.h"

#include <fmt/ranges.h>

#include "deploy/loaded_model.h"
#include "runner/process.h"

namespace tilesmith {
namespace {

ShippedSchedule shipped(const Selection& selection) {
  using Source = ShippedSchedule::Source;
  const Source source = !selection.missed()                               ? Source::Tuned
                        : selection.source == Selection::Source::Borrowed ? Source::Borrowed
                                                                          : Source::Default;
  return {selection.steps, source, selection.note};
}

void require_no_miss(const Model& model, const std::vector<Selection>& selections, const Platform& platform) {
  std::vector<std::string> misses;
  for (size_t task = 0; task < selections.size(); ++task) {
    if (!selections[task].missed()) continue;
    misses.push_back(fmt::format("  {}: {}", model.program.tasks[task].name, selections[task].note));
  }
  if (misses.empty()) return;
  fail("{}: {} of {} tasks are not tuned for {}, so a strict export writes nothing:\n{}", model.name(), misses.size(),
       selections.size(), to_text(platform), fmt::join(misses, "\n"));
}

std::string shell_word(const std::string& text) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@";
  return !text.empty() && text.find_first_not_of(kPlain) == std::string::npos ? text : shell_quoted(text);
}

}  // namespace

std::vector<Selection> plan_export(const Session& session, const Model& model, bool borrow) {
  return select_schedules(model.program, session.target(), session.store(), borrow);
}

ExportReport export_model(const Session& session, const Model& model, const ExportRequest& request,
                          std::stop_token stop, const ProgressFunction& progress) {
  model.require_complete();
  const BuildOptions options = session.build_options(stop, progress);
  ExportReport report{{}, platform_of(options.target), plan_export(session, model, request.borrow)};
  if (request.strict) require_no_miss(model, report.selections, report.platform);
  std::vector<ShippedSchedule> schedules;
  for (const Selection& selection : report.selections) schedules.push_back(shipped(selection));
  report.summary = export_program(model.program, schedules, request.folder, request.name, options);
  return report;
}

std::string export_command(const Settings& settings, const Model& model, const ExportRequest& request) {
  std::vector<std::string> words{"tilesmith", "export"};
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {option, shell_word(value)});
  };
  const std::string source = model.source.empty() ? model.name() + ".workload" : model.source;
  words.push_back(shell_word(source.starts_with('-') ? "./" + source : source));
  add("-o", request.folder.string());
  add("--name", request.name);
  const ImportOptions& bindings = model.options.bindings;
  for (const auto& [name, shape] : bindings.shapes) add("--shape", name + "=" + shape_text(shape));
  for (const auto& [name, size] : bindings.dims) add("--dim", fmt::format("{}={}", name, size));
  for (const auto& constant : bindings.constants) add("--const", constant.first + "=FILE");
  if (settings.store != default_store_path()) add("--db", settings.store.string());
  add("--target", settings.target);
  if (settings.threads > 0) add("--threads", fmt::to_string(settings.threads));
  for (const std::string& runner : settings.runners) add("--runner", runner);
  if (settings.slurm_tasks > 0) {
    add("--slurm", fmt::to_string(settings.slurm_tasks));
    if (!settings.srun_options.empty()) words.push_back(shell_word("--srun=" + settings.srun_options));
  }
  if (!model.options.fuse) words.emplace_back("--no-fuse");
  if (!settings.cache) words.emplace_back("--no-cache");
  if (request.borrow) words.emplace_back("--borrow");
  if (request.strict) words.emplace_back("--strict");
  return fmt::to_string(fmt::join(words, " "));
}

std::vector<TensorData> run_model(const Session& session, const Model& model, const NamedTensors& inputs,
                                  std::stop_token stop, const ProgressFunction& progress) {
  model.require_complete();
  const std::vector<TensorData> ordered = ordered_inputs(model, inputs);
  const BuildOptions options = session.build_options(stop, progress);
  return LoadedModel(model.program, selected_steps(plan_export(session, model)), options).run(ordered);
}

Profile bench_model(const Session& session, const Model& model, double seconds, bool borrow, std::stop_token stop) {
  model.require_complete();
  const std::shared_ptr<Measurer> measurer = session.start_measurer(stop);
  return profile_program(model.program, plan_export(session, model, borrow), *measurer, seconds, stop);
}

Ceilings machine_ceilings(const Session& session, std::stop_token stop) {
  const BuildOptions options = session.build_options(stop, {});
  return measure_ceilings(options.target, options.runner, stop);
}

}  // namespace tilesmith
