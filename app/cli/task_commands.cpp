#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/files.h"
#include "commands.h"
#include "compute/printer.h"
#include "inspect/roofline.h"
#include "inspect/units.h"
#include "opening.h"
#include "session/extension.h"
#include "session/overview.h"
#include "session/size_options.h"
#include "tasks/task_file.h"
#include "terminal.h"

namespace tilesmith::cli {
namespace {

Json json_of(const TaskRow& row) {
  return {{"key", row.key},
          {"name", row.name},
          {"weight", row.weight},
          {"flops", static_cast<int64_t>(row.flops)},
          {"ops", row.ops},
          {"arithmetic", to_string(row.arithmetic.value())},
          {"shapes", row.shapes},
          {"trials", row.standing.trials},
          {"estimated_ms", row.time.ms},
          {"time", to_json(row.time)},
          {"speedup", to_json(row.speedup)},
          {"status", to_string(row.status)},
          {"trial", row.timed() ? Json(row.standing.chosen().value) : Json()},
          {"runs", row.runs},
          {"sizes", row.sizes},
          {"family", row.family.empty() ? Json() : Json(row.family)},
          {"regime", row.regimes > 0 ? Json(row.regime) : Json()}};
}

// For each varying size of the models: its range, and the values of it that the typical runs have.
Json sizes_json(const std::vector<ModelPtr>& models) {
  Json list = Json::array();
  for (const ModelPtr& model : models) {
    for (const SizeVariable& size : model->program.variables) {
      std::set<int64_t> typical;
      for (const SizeValues& values : model->program.typical) typical.insert(values[size.number]);
      list.push_back({{"model", model->name()},
                      {"name", size.name},
                      {"low", size.low},
                      {"high", size.high},
                      {"typical", typical}});
    }
  }
  return list;
}

void print_sizes(const Json& sizes) {
  if (sizes.empty()) return;
  Table table({"size", "range", "typical"});
  for (const Json& size : sizes) {
    table.add({size["name"], range_text({size["low"], size["high"]}),
               fmt::to_string(fmt::join(size["typical"].get<std::vector<int64_t>>(), ", "))});
  }
  print_result("");
  table.print();
  print_result(kTypicalTotals);
}

void print_tasks(const Overview& overview, const std::vector<size_t>& shown) {
  // A regime has its sizes in its name.
  const auto sizes_text = [](const TaskRow& row) { return row.family.empty() ? to_text(row.sizes) : ""; };
  const auto title = [&](const char* text, const auto& cell) {
    return std::ranges::all_of(shown, [&](size_t i) { return cell(overview.tasks[i]).empty(); }) ? "" : text;
  };
  Table table({"key", "task", "arithmetic", ">weight", ">work", ">share", ">time", ">speed-up", ">trials", "schedule",
               title("regime", regime_text), title("tuned at", sizes_text)});
  for (const size_t position : shown) {
    const TaskRow& row = overview.tasks[position];
    table.add({row.key.substr(0, 8), row.name, std::string(to_string(row.arithmetic.value())),
               fmt::to_string(row.weight), work_text(row.flops, row.arithmetic.value()),
               fmt::format("{:.1f}%", 100 * row.share), brief_text(row.time), brief_text(row.speedup),
               fmt::to_string(row.standing.trials), std::string(to_string(row.status)), regime_text(row),
               sizes_text(row)});
  }
  if (!shown.empty()) table.print();

  double flops = 0;
  for (const TaskRow& row : overview.tasks) flops += row.runs * row.flops;
  const auto hidden = static_cast<int64_t>(overview.tasks.size() - shown.size());
  print_result(fmt::format("{}{}{}: {}, estimated at {}", shown.empty() ? "" : "\n", counted(std::ssize(shown), "task"),
                           hidden > 0 ? fmt::format(", and {} with no reduction that --all adds", hidden) : "",
                           flops_text(flops), brief_text(overview.estimate)));
  print_result(overview.trials > 0 ? std::string(kTimeLegend)
                                   : "A time with ~ is a rough guess from the loops; `tilesmith tune` measures it.");
}

void print_fallbacks(const std::vector<FloatFallback>& fallbacks) {
  if (fallbacks.empty()) return;
  Table table({"key", "quantised node that multiplies in float32", "because"});
  for (const FloatFallback& fallback : fallbacks) {
    table.add({fallback.task.substr(0, 8), fmt::format("{} '{}'", fallback.op, fallback.node), fallback.reason});
  }
  print_result("");
  table.print();
}

}  // namespace

int tasks_command(const Arguments& arguments) {
  if (!arguments.output.empty() && !has_extension(arguments.output, ".json")) {
    misuse("--save {}: a task file's name ends in .json", arguments.output);
  }
  const Session session(arguments.settings);
  const std::vector<ModelPtr> models = open_all(arguments);
  const std::vector<Task> tasks = merged_tasks(models);
  if (!arguments.output.empty()) write_file(arguments.output, task_file_text(tasks));

  const Overview overview = model_overview(session, models);
  // A workload is what the user asked for by name, so it shows even if it has no reduction.
  const bool all = arguments.all || std::ranges::none_of(models, [](const ModelPtr& model) {
                     return model->imported || has_extension(model->source, ".json");
                   });
  std::vector<size_t> shown;
  for (size_t position = 0; position < tasks.size(); ++position) {
    if (all || !overview.tasks[position].simple) shown.push_back(position);
  }
  if (arguments.json) {
    Json list = Json::array();
    for (const size_t position : shown) {
      list.push_back(json_of(overview.tasks[position]));
      if (arguments.formulas) list.back()["formulas"] = to_text(tasks[position].dag);
    }
    print_json({{"tasks", list},
                {"estimated_ms", overview.estimate.ms},
                {"estimate", to_json(overview.estimate)},
                {"float32_fallbacks", to_json(overview.float_nodes)},
                {"sizes", sizes_json(models)}});
    return 0;
  }
  print_tasks(overview, shown);
  print_sizes(sizes_json(models));
  print_fallbacks(overview.float_nodes);
  for (const size_t position : arguments.formulas ? shown : std::vector<size_t>()) {
    print_result(fmt::format("\n{}\n{}", tasks[position].name, to_text(tasks[position].dag)));
  }
  return 0;
}

int workloads_command(const Arguments& arguments) {
  const WorkloadRegistry registry;
  Json list = Json::array();
  for (const NamedWorkload& workload : registry.named()) {
    list.push_back({{"name", workload.name},
                    {"signature", workload.signature()},
                    {"summary", workload.summary},
                    {"example", workload.example}});
    if (arguments.json) continue;
    print_result(fmt::format("{}\n    {}, as in '{}'", workload.signature(), workload.summary, workload.example));
  }
  if (arguments.json) print_json({{"workloads", list}});
  return 0;
}

}  // namespace tilesmith::cli
