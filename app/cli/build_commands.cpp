// The commands that build a whole model, and the one that asks where it would run.
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/npy.h"
#include "base/whole_file.h"
#include "commands.h"
#include "inspect/units.h"
#include "interruption.h"
#include "opening.h"
#include "session/check.h"
#include "session/deployment.h"
#include "terminal.h"

namespace tilesmith::cli {
namespace {

namespace fs = std::filesystem;

constexpr double kBenchSeconds = 2;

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

// Names each task that does not get the schedule that it usually would.
void explain_substitutes(const Arguments& arguments, const Model& model, const std::vector<Selection>& selections) {
  for (size_t task = 0; task < selections.size(); ++task) {
    const Selection& selection = selections[task];
    const std::string& name = model.program.tasks[task].name;
    if (selection.passed_over.valid()) {
      const std::string taken = selection.missed() ? fmt::format("a {} direct schedule", to_string(selection.source))
                                                   : fmt::format("the direct trial {}", selection.trial.value);
      print_notice(arguments, fmt::format("{}: trial {} uses Winograd, so {} takes its place.", name,
                                          selection.passed_over.value, taken));
    }
    if (!selection.fallback.empty())
      print_notice(arguments, fmt::format("{}: its default is plain loops: {}.", name, selection.fallback));
  }
}

void explain_caveats(const Arguments& arguments, const std::vector<Selection>& selections) {
  const auto only_timed = std::ranges::count_if(selections, [](const Selection& selection) {
    return selection.source == Selection::Source::Tuned && !selection.searched;
  });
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
          {"cached_kernels", summary.cached_kernels},
          {"tasks", tasks}};
}

void print_export(const ExportReport& report, const fs::path& folder) {
  const ExportSummary& summary = report.summary;
  std::map<std::string_view, int, std::greater<>> counts;
  for (const Selection& selection : report.selections) ++counts[label_of(selection)];
  Lines sources;
  for (const auto& [label, count] : counts) sources.push_back(fmt::format("{} {}", count, label));
  Lines files;
  for (const fs::path& file : summary.files) files.push_back(file.filename().string());

  print_result(fmt::format("Exported {} to {}", summary.name, folder.string()));
  Table table({"", ""});
  table.add({"  Files", fmt::to_string(fmt::join(files, " "))});
  table.add({"  Target", fmt::format("{}, {}", report.platform.target, counted(report.platform.threads, "thread"))});
  table.add({"  Schedules", sources.empty() ? "none" : fmt::to_string(fmt::join(sources, ", "))});
  table.add({"  Memory", fmt::format("{} of weights, {} of workspace", size_text(summary.weights_bytes),
                                     size_text(summary.workspace_bytes))});
  table.add({"  Checked", summary.checked
                              ? "yes: reloaded, and it matches the reference evaluator"
                              : "no: this machine cannot run the target; --runner checks it on one that can"});
  table.print();
}

Json json_of(const TensorCheck& result) {
  return {{"name", result.name},
          {"passed", result.passed()},
          {"error", result.error},
          {"allowed", result.allowed},
          {"fault", result.fault}};
}

Json json_of(const CheckReport& report) {
  Json json{{"passed", report.passed()},
            {"against_untuned", Json::array()},
            {"against_expected", Json::array()},
            {"first_divergence", report.first_divergence ? json_of(*report.first_divergence) : Json()}};
  for (const TensorCheck& result : report.against_untuned) json["against_untuned"].push_back(json_of(result));
  for (const TensorCheck& result : report.against_expected) json["against_expected"].push_back(json_of(result));
  return json;
}

void print_checks(const CheckReport& report) {
  Table table({"output", "against", "error", "allowed", "result"});
  const auto add = [&](const std::vector<TensorCheck>& results, const char* against) {
    for (const TensorCheck& result : results) {
      table.add({result.name, against, fmt::format("{:.2g}", result.error), fmt::format("{:.2g}", result.allowed),
                 result.passed() ? "ok" : result.fault});
    }
  };
  add(report.against_untuned, "untuned");
  add(report.against_expected, "expected");
  table.print();
}

double roofline_share(const KernelProfile& kernel, const Ceilings& ceilings) {
  return kernel.flops > 0 ? gflops_per_second(kernel.flops, kernel.tuned_ms) / roofline_gflops(ceilings, kernel) : 0;
}

Json json_of(const Ceilings& ceilings) {
  return {{"gflops", ceilings.flops_per_second / 1e9},
          {"memory_gb_per_second", ceilings.memory_bytes_per_second / 1e9},
          {"cache_gb_per_second", ceilings.cache_bytes_per_second / 1e9}};
}

std::string ceilings_text(const Ceilings& ceilings) {
  return fmt::format("{:.0f} GFLOP/s, {:.1f} GB/s from memory, {:.0f} GB/s from L2", ceilings.flops_per_second / 1e9,
                     ceilings.memory_bytes_per_second / 1e9, ceilings.cache_bytes_per_second / 1e9);
}

Json json_of(const Profile& profile, const Ceilings& ceilings, const Platform& platform) {
  Json kernels = Json::array();
  for (const KernelProfile& kernel : profile.kernels) {
    kernels.push_back({{"key", kernel.key},
                       {"name", kernel.name},
                       {"weight", kernel.weight},
                       {"flops", static_cast<int64_t>(kernel.flops)},
                       {"bytes", kernel.bytes},
                       {"schedule", to_string(kernel.source)},
                       {"default_ms", kernel.default_ms},
                       {"tuned_ms", kernel.tuned_ms},
                       {"alone_ms", kernel.alone_ms},
                       {"roofline_gflops", roofline_gflops(ceilings, kernel)}});
  }
  return {{"default_ms", profile.default_ms},
          {"tuned_ms", profile.tuned_ms},
          {"estimated_ms", profile.estimated_ms},
          {"drift", profile.drift},
          {"target", platform.target},
          {"threads", platform.threads},
          {"ceilings", json_of(ceilings)},
          {"kernels", kernels}};
}

void print_profile(Profile profile, const Ceilings& ceilings) {
  const auto total_ms = [](const KernelProfile& kernel) {
    return static_cast<double>(kernel.weight) * kernel.tuned_ms;
  };
  std::ranges::stable_sort(profile.kernels, std::greater(), total_ms);
  double sum = 0;
  for (const KernelProfile& kernel : profile.kernels) sum += total_ms(kernel);
  Table table({"kernel", ">weight", ">share", ">default", ">tuned", ">alone", ">GFLOP/s", ">roofline"});
  for (const KernelProfile& kernel : profile.kernels) {
    const bool computes = kernel.flops > 0;
    table.add({kernel.name, fmt::to_string(kernel.weight),
               fmt::format("{:.1f}%", sum > 0 ? 100 * total_ms(kernel) / sum : 0), time_text(kernel.default_ms),
               time_text(kernel.tuned_ms), time_text(kernel.alone_ms),
               computes ? fmt::format("{:.1f}", gflops_per_second(kernel.flops, kernel.tuned_ms)) : "-",
               computes ? fmt::format("{:.0f}%", 100 * roofline_share(kernel, ceilings)) : "-"});
  }
  table.print();
  print_result("\nCeilings: " + ceilings_text(ceilings));
  print_result(fmt::format("default {} > tuned {} ({:.2f}x); estimated {} from the kernels alone",
                           time_text(profile.default_ms), time_text(profile.tuned_ms),
                           profile.tuned_ms > 0 ? profile.default_ms / profile.tuned_ms : 1,
                           time_text(profile.estimated_ms)));
}

}  // namespace

int export_model_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const ModelPtr model = open_all(arguments).front();
  notice_missing_store(arguments);
  const ExportRequest request{arguments.output, arguments.name, arguments.strict, arguments.borrow};
  const ExportReport report = watched(arguments, [&](std::stop_token stop, const ProgressFunction& progress) {
    return export_model(session, *model, request, stop, progress);
  });
  explain_misses(arguments, *model, report.selections);
  explain_caveats(arguments, report.selections);
  explain_substitutes(arguments, *model, report.selections);
  if (!report.summary.notice.empty()) print_message(report.summary.notice);
  if (arguments.json) {
    print_json(json_of(report, *model, request.folder));
  } else {
    print_export(report, request.folder);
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
  const CheckRequest request{opened.data.inputs, opened.data.outputs, arguments.tuning.seed, arguments.tolerance,
                             arguments.borrow};
  const CheckReport report = watched(arguments, [&](std::stop_token stop, const ProgressFunction& progress) {
    return check_model(session, *opened.model, request, stop, progress);
  });
  explain_substitutes(arguments, *opened.model, plan_export(session, *opened.model, arguments.borrow));
  if (arguments.json) {
    print_json(json_of(report));
  } else {
    print_checks(report);
  }
  if (const auto& first = report.first_divergence) {
    fail("{}: the tuned and untuned builds first diverge at '{}': {}", opened.model->source, first->name, first->fault);
  }
  for (const TensorCheck& result : report.against_expected) {
    if (result.passed()) continue;
    fail("{}: the builds agree, but '{}' is not as expected: {}", opened.model->source, result.name, result.fault);
  }
  return 0;
}

int bench_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const ModelPtr model = open_all(arguments).front();
  notice_missing_store(arguments);
  LiveText live(arguments);
  live.draw({"Building and timing the model and its kernels."});
  const Interruption interruption;
  const double seconds = arguments.tuning.seconds.value_or(kBenchSeconds);
  const Profile profile = bench_model(session, *model, seconds, arguments.borrow, interruption.token());
  const Ceilings ceilings = machine_ceilings(session, interruption.token());
  live.draw({});

  explain_substitutes(arguments, *model, plan_export(session, *model, arguments.borrow));
  const auto untuned = std::ranges::count(profile.kernels, Selection::Source::Default, &KernelProfile::source);
  if (untuned > 0) {
    print_notice(arguments, fmt::format("{} of {} never tuned for {}.", untuned,
                                        counted(std::ssize(profile.kernels), "task"), to_text(session.platform())));
  }
  if (arguments.json) {
    print_json(json_of(profile, ceilings, session.platform()));
  } else {
    print_profile(profile, ceilings);
  }
  return 0;
}

int probe_command(const Arguments& arguments) {
  Lines commands = Session(arguments.settings).runner_commands();
  if (commands.empty()) commands.emplace_back();
  const Interruption interruption;
  Json list = Json::array();
  for (const std::string& command : commands) {
    RunnerInfo info = probe_runner(command, interruption.token());
    Target& target = info.target;
    if (arguments.settings.threads > 0) target.threads = arguments.settings.threads;
    const Ceilings ceilings = measure_ceilings(target, command, interruption.token());
    list.push_back({{"command", command},
                    {"host", info.host},
                    {"target", target.name()},
                    {"threads", target.threads},
                    {"round_trip_ms", info.round_trip_seconds * 1e3},
                    {"ceilings", json_of(ceilings)}});
    if (arguments.json) continue;
    print_result(command.empty() ? "This machine" : command);
    Table table({"", ""});
    table.add({"  Host", info.host});
    table.add({"  Target", fmt::format("{}, {}", target.name(), counted(target.threads, "thread"))});
    table.add({"  Caches", fmt::format("{}, {}, {}", size_text(target.l1_bytes), size_text(target.l2_bytes),
                                       size_text(target.l3_bytes))});
    table.add({"  Ceilings", ceilings_text(ceilings)});
    table.add({"  Round trip", time_text(info.round_trip_seconds * 1e3)});
    table.print();
  }
  if (arguments.json) print_json({{"runners", list}});
  return 0;
}

}  // namespace tilesmith::cli
