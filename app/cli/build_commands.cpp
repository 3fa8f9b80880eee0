// The commands that build a whole model: to export it, run it or check it.
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/npy.h"
#include "base/shell_word.h"
#include "base/whole_file.h"
#include "commands.h"
#include "inspect/narrow_types.h"
#include "inspect/units.h"
#include "interruption.h"
#include "opening.h"
#include "session/check.h"
#include "session/deployment.h"
#include "session/precision.h"
#include "session/size_options.h"
#include "substitutes.h"
#include "tasks/control_plan.h"
#include "terminal.h"

namespace tilesmith::cli {
namespace {

namespace fs = std::filesystem;

// Calls work(stop, progress) under a progress bar, until it ends or is interrupted.
template <typename Work>
auto watched(const Arguments& arguments, Work work) {
  LiveText live(arguments);
  const Interruption interruption;
  return work(interruption.token(), [&](std::string_view activity, int64_t done, int64_t total) {
    live.draw_progress(activity, done, total);
  });
}

std::string size_text(int64_t bytes) { return bytes_text(static_cast<double>(bytes)); }

void explain_misses(const Arguments& arguments, const Model& model, const std::vector<Selection>& selections) {
  std::map<std::string, Lines> by_reason;
  for (size_t task = 0; task < selections.size(); ++task) {
    if (selections[task].missed()) by_reason[selections[task].note].push_back(model.program.tasks[task].name);
  }
  for (const auto& [reason, names] : by_reason) {
    const bool is_all = names.size() == selections.size();
    print_notice(arguments, fmt::format("No tuned schedule for {} ({}){}",
                                        is_all ? "any task" : counted(std::ssize(names), "task"), reason,
                                        is_all ? "." : fmt::format(":\n  {}", fmt::join(names, "\n  "))));
  }
}

void explain_caveats(const Arguments& arguments, const std::vector<Selection>& selections) {
  const auto only_timed = std::ranges::count_if(
      selections, [](const Selection& selection) { return status_of(selection) == ScheduleStatus::TimedDefault; });
  if (only_timed > 0) {
    print_notice(arguments,
                 fmt::format("Only the default schedule was timed for {}; a longer `tilesmith tune` searches more.",
                             counted(only_timed, "task")));
  }
  if (const auto inherited = std::ranges::count(selections, true, &Selection::inherited); inherited > 0) {
    print_notice(arguments,
                 fmt::format("Schedules from an older version still apply to {}; `tilesmith tune` times them again.",
                             counted(inherited, "task")));
  }
}

Json json_of(const ExportReport& report, const Model& model, const fs::path& folder) {
  Json tasks = Json::array();
  for (size_t task = 0; task < report.selections.size(); ++task) {
    const Selection& selection = report.selections[task];
    tasks.push_back({{"key", model.program.tasks[task].key},
                     {"name", model.program.tasks[task].name},
                     {"schedule", to_string(selection.source)},
                     {"searched", selection.searched},
                     {"inherited", selection.inherited},
                     {"trial", selection.trial.valid() ? Json(selection.trial.value) : Json()},
                     {"note", selection.note}});
  }
  const ExportSummary& summary = report.summary;
  Lines files;
  for (const fs::path& file : summary.files) files.push_back(file.filename().string());
  Json refused = Json::array();
  for (const auto& [reason, example, text] : summary.refused) {
    refused.push_back({{"reason", reason}, {"example", named_sizes(model.program, example)}, {"text", text}});
  }
  const std::optional<InnerVariable> driving = driving_size(model.program);
  return {{"name", summary.name},
          {"folder", folder.string()},
          {"files", files},
          {"target", report.platform.target},
          {"threads", report.platform.threads},
          {"checked", summary.checked},
          {"timed", summary.timed},
          {"notice", summary.notice},
          {"weights_bytes", summary.weights_bytes},
          {"workspace_bytes", summary.workspace_bytes},
          {"driving_size", driving ? Json{{"name", driving->variable.name}, {"high", driving->variable.high}} : Json()},
          {"state_bytes", summary.state_bytes},
          {"refused_sizes", refused},
          {"cached_kernels", summary.cached_kernels},
          {"tasks", tasks}};
}

void print_export(const ExportReport& report, const Model& model, const fs::path& folder) {
  const ExportSummary& summary = report.summary;
  std::map<ScheduleStatus, int> counts;
  for (const Selection& selection : report.selections) ++counts[status_of(selection)];
  Lines sources;
  for (const auto& [status, count] : counts) sources.push_back(fmt::format("{} {}", count, to_string(status)));
  Lines files;
  for (const fs::path& file : summary.files) files.push_back(file.filename().string());

  print_result(fmt::format("Exported {} to {}", summary.name, folder.string()));
  Table table({"", ""});
  table.add({"  Files", fmt::to_string(fmt::join(files, " "))});
  table.add({"  Target", fmt::format("{}, {}", report.platform.target, counted(report.platform.threads, "thread"))});
  table.add({"  Schedules", sources.empty() ? "none" : fmt::to_string(fmt::join(sources, ", "))});
  Lines sizes;
  for (const SizeVariable& size : model.program.variables) {
    sizes.push_back(fmt::format("{}={}", size.name, range_text({size.low, size.high})));
  }
  if (model.varies()) table.add({"  Sizes", fmt::to_string(fmt::join(sizes, ", "))});
  const std::optional<InnerVariable> driving = driving_size(model.program);
  table.add({"  Memory", fmt::format("{} of weights, {} of workspace{}{}", size_text(summary.weights_bytes),
                                     size_text(summary.workspace_bytes),
                                     summary.state_bytes > 0 ? ", " + size_text(summary.state_bytes) + " of state" : "",
                                     model.varies() || driving ? ", at the largest sizes" : "")});
  if (driving) {
    const SizeVariable& size = driving->variable;
    table.add({"  Driven by", fmt::format("a size of '{}' that data decides, up to {}; --bound {} changes that",
                                          size.name, size.high, shell_word(size.name + "=N"))});
  }
  table.add({"  Checked", summary.checked ? "yes: reloaded, and it matches the reference evaluator"
                          : !summary.obstacle.empty()
                              ? "no: --input gives it a sample to check with"
                              : "no: this machine cannot run the target; --runner checks it on one that can"});
  table.print();
}

Json json_of(const TensorCheck& result) {
  return {{"name", result.name},       {"passed", result.passed()}, {"error", result.error},
          {"allowed", result.allowed}, {"fault", result.fault},     {"note", result.note}};
}

std::string node_text(const Model& model, int position) {
  if (position < 0) return {};
  const GraphNode& node = model.imported->graph.nodes.at(static_cast<size_t>(position));
  return node.name.empty() ? fmt::format("{} (node {})", node.op, position)
                           : fmt::format("{} '{}'", node.op, node.name);
}

Json json_of(const CheckReport& report, const Model& model) {
  Json json{{"passed", report.passed()},
            {"precision", to_string(report.is_rounded ? model.options.precision : DType::Float32)},
            {"against_untuned", Json::array()},
            {"against_expected", Json::array()},
            {"first_divergence", report.first_divergence ? json_of(*report.first_divergence) : Json()}};
  for (const TensorCheck& result : report.against_untuned) json["against_untuned"].push_back(json_of(result));
  for (const TensorCheck& result : report.against_expected) json["against_expected"].push_back(json_of(result));
  json["peers"] = Json::array();
  for (const PeerCheck& peer : report.against_peers) {
    Json outputs = Json::array();
    for (const TensorCheck& result : peer.outputs) outputs.push_back(json_of(result));
    json["peers"].push_back({{"name", peer.name},
                             {"version", peer.version},
                             {"matches", !peer.first_divergence},
                             {"outputs", outputs},
                             {"first_divergence", peer.first_divergence ? json_of(*peer.first_divergence) : Json()},
                             {"node", peer.node >= 0 ? Json(node_text(model, peer.node)) : Json()}});
  }
  if (!report.sizes.empty()) json["at"] = report.sizes;
  for (const CheckReport& point : report.by_size) json["sizes"].push_back(json_of(point, model));
  return json;
}

void print_checks(const CheckReport& whole) {
  Lines titles{"output", "against", "error", "allowed", "result"};
  if (!whole.by_size.empty()) titles.insert(titles.begin(), "sizes");
  Table table(titles);
  for (const CheckReport& report : whole.by_size.empty() ? std::vector{whole} : whole.by_size) {
    const auto add = [&](const std::vector<TensorCheck>& results, const std::string& against) {
      for (const TensorCheck& result : results) {
        Lines cells{result.name, against, fmt::format("{:.2g}", result.error), fmt::format("{:.2g}", result.allowed),
                    !result.passed()      ? result.fault
                    : result.note.empty() ? "ok"
                                          : "ok " + result.note};
        if (!whole.by_size.empty()) cells.insert(cells.begin(), to_text(report.sizes));
        table.add(cells);
      }
    };
    add(report.against_untuned, report.is_rounded ? "untuned float32" : "untuned");
    add(report.against_expected, "expected");
    for (const PeerCheck& peer : report.against_peers) add(peer.outputs, peer.name + " " + peer.version);
  }
  table.print();
}

}  // namespace

int export_model_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const ModelWithData opened = open_with_data(arguments, true);
  const ModelPtr& model = opened.model;
  notice_missing_store(arguments);
  const ExportRequest request{arguments.output, arguments.name, arguments.strict, arguments.borrow, opened.data.inputs};
  const ExportReport report = watched(arguments, [&](std::stop_token stop, const ProgressFunction& progress) {
    return export_model(session, *model, request, stop, progress);
  });
  explain_misses(arguments, *model, report.selections);
  explain_caveats(arguments, report.selections);
  explain_substitutes(arguments, *model, report.selections);
  for (const RefusedSizes& refused : report.summary.refused) print_message(refused.text);
  if (!report.summary.obstacle.empty()) print_message("The check was stopped: " + report.summary.obstacle);
  if (!report.summary.notice.empty()) print_message(report.summary.notice);
  if (arguments.json) {
    print_json(json_of(report, *model, request.folder));
  } else {
    print_export(report, *model, request.folder);
  }
  return 0;
}

int run_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const ModelWithData opened = open_with_data(arguments);
  const auto [outputs, bad_index] = watched(arguments, [&](std::stop_token stop, const ProgressFunction& progress) {
    return report_run(session, *opened.model, opened.data.inputs, stop, progress);
  });

  explain_substitutes(arguments, *opened.model, plan_export(session, *opened.model));

  std::error_code error;
  fs::create_directories(arguments.output, error);
  if (error) fail("cannot make the folder {}: {}", arguments.output, error.message());
  const Lines names = output_names(*opened.model);
  Table table({"file", "output", "type"});
  Json list = Json::array();
  WholeFiles files;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorData& output = outputs[i];
    const fs::path file = fs::path(arguments.output) / fmt::format("output_{}.npy", i);
    files.add(file, to_npy(output));
    table.add(
        {file.string(), names.at(i), fmt::format("{} {}", to_string(output.dtype()), shape_text(output.shape()))});
    list.push_back(
        {{"name", names[i]}, {"file", file.string()}, {"dtype", to_string(output.dtype())}, {"shape", output.shape()}});
  }
  files.commit();
  if (arguments.json) {
    print_json({{"outputs", list}});
  } else {
    table.print();
  }
  if (!bad_index.empty()) {
    fail("{}: an index is out of range: {}. The outputs were written with it clamped.", opened.model->name(),
         bad_index);
  }
  return 0;
}

int check_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const ModelWithData opened = open_with_data(arguments);
  notice_missing_store(arguments);
  CheckRequest request{opened.data.inputs,  opened.data.outputs, arguments.tuning.seed,
                       arguments.tolerance, arguments.borrow,    arguments.peers};
  if (std::ranges::count(arguments.given, "--rtol", &GivenOption::name) == 0) {
    request.tolerance.relative = default_tolerance(*opened.model).relative;
  }
  const CheckReport report = watched(arguments, [&](std::stop_token stop, const ProgressFunction& progress) {
    return check_model(session, *opened.model, request, stop, progress);
  });
  explain_substitutes(arguments, *opened.model, plan_export(session, *opened.model, arguments.borrow));
  if (arguments.json) {
    print_json(json_of(report, *opened.model));
  } else {
    print_checks(report);
  }
  const std::string source = opened.model->source + (report.sizes.empty() ? "" : " at " + to_text(report.sizes));
  if (const auto& first = report.first_divergence) {
    fail("{}: the {} builds first diverge at '{}': {}", source,
         report.is_rounded ? "bfloat16 and float32" : "tuned and untuned", first->name, first->fault);
  }
  for (const TensorCheck& result : report.against_expected) {
    if (result.passed()) continue;
    fail("{}: the builds agree, but '{}' is not as expected: {}", source, result.name, result.fault);
  }
  for (const PeerCheck& peer : report.against_peers) {
    if (!peer.first_divergence) continue;
    if (peers_may_saturate(opened.model->program)) print_notice(arguments, kExactSums);
    fail("{}: {} first differs at '{}', from {}: {}", source, peer_title(peer.name), peer.first_divergence->name,
         node_text(*opened.model, peer.node), peer.first_divergence->fault);
  }
  return 0;
}

}  // namespace tilesmith::cli
