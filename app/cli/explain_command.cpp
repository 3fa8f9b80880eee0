#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "commands.h"
#include "interruption.h"
#include "opening.h"
#include "schedule/steps_json.h"
#include "session/explanation.h"
#include "terminal.h"

namespace tilesmith::cli {
namespace {

constexpr size_t kTasksInFull = 8;
constexpr size_t kKeyLetters = 12;
constexpr size_t kWidestText = 110;

using Tried = std::map<const Finding*, TriedEdit>;

std::vector<std::string> keys_of(const Arguments& arguments, const Model& model) {
  std::vector<std::string> keys;
  if (arguments.task.empty()) return keys;
  for (const Task& task : model.program.tasks) {
    if (names_task(arguments.task, task.key, task.name)) keys.push_back(task.key);
  }
  if (keys.empty())
    misuse("--task {}: no task has such a key or name; `tilesmith tasks --all` lists them", arguments.task);
  return keys;
}

void check_try(const std::string& kind) {
  if (kind.empty() || kind == "all" || std::ranges::count(finding_names(), kind) > 0) return;
  misuse("--try {}: it is not all, or one of {}", kind, fmt::join(finding_names(), ", "));
}

// Findings of one task can share an edit, which is then tried once.
Tried try_edits(const Arguments& arguments, const Session& session, const Model& model, const Explanation& explanation,
                const std::stop_token& stop) {
  Tried tried;
  for (const TaskExplanation& task : explanation.tasks) {
    for (const Finding& finding : task.findings) {
      const bool wanted = arguments.try_edits == "all" || arguments.try_edits == to_string(finding.kind);
      if (!wanted || finding.action != Finding::Action::TryEdit) continue;
      const auto same = std::ranges::find_if(
          task.findings, [&](const Finding& other) { return other.edit == finding.edit && tried.contains(&other); });
      tried.emplace(&finding,
                    same != task.findings.end() ? tried.at(&*same) : try_edit(session, model, task, finding, stop));
    }
  }
  return tried;
}

std::string action_text(const TaskExplanation& task, const Finding& finding) {
  const std::string key = task.key.substr(0, kKeyLetters);
  switch (finding.action) {
    case Finding::Action::Tune: return fmt::format("Tune this task, with tune --only {}", key);
    case Finding::Action::TryEdit:
      return fmt::format("Try an edit, with --task {} --try {}: {}", key, to_string(finding.kind), finding.edit_text);
    case Finding::Action::ShowNodes: break;
  }
  return task.ops.empty() ? "Change the model around this task"
                          : fmt::format("Change the model at this task's nodes: {}", fmt::join(task.ops, ", "));
}

Json json_of(const TaskExplanation& task, const Finding& finding, const Tried& tried) {
  Json json{{"kind", to_string(finding.kind)},
            {"text", finding.text},
            {"action", to_string(finding.action)},
            {"action_text", action_text(task, finding)}};
  if (finding.action == Finding::Action::TryEdit) json["steps"] = Json::parse(steps_text(finding.edit));
  if (const auto found = tried.find(&finding); found != tried.end()) {
    const auto& [trial, speedup] = found->second;
    json["tried"] = {{"trial", trial.id.value},
                     {"status", to_string(trial.status)},
                     {"speedup", to_json(speedup)},
                     {"new_best", trial.improved}};
  }
  return json;
}

Json json_of(const Explanation& explanation, const Tried& tried) {
  Json tasks = Json::array();
  for (const TaskExplanation& task : explanation.tasks) {
    Json json{{"key", task.key},
              {"name", task.name},
              {"weight", task.weight},
              {"schedule", to_string(status_of(task.selection))},
              {"trial", task.selection.trial.valid() ? Json(task.selection.trial.value) : Json()},
              {"ms", task.roofline.time.ms},
              {"time", to_json(task.roofline.time)},
              {"most_to_gain_ms", task.most_to_gain_ms()}};
    json.update(to_json(task.roofline));
    json["summary"] = summary_text(task);
    json["phases"] = to_json(task.phases);
    json["findings"] = Json::array();
    for (const Finding& finding : task.findings) json["findings"].push_back(json_of(task, finding, tried));
    tasks.push_back(std::move(json));
  }
  return {{"target", explanation.platform.target},
          {"threads", explanation.platform.threads},
          {"total_ms", explanation.total.ms},
          {"most_to_gain_ms", explanation.most_to_gain.ms},
          {"busy", explanation.busy},
          {"at", explanation.sizes},
          {"float32_fallbacks", to_json(explanation.fallbacks)},
          {"tasks", tasks}};
}

// Lines after the first are indented to its text.
void print_wrapped(const std::string& lead, std::string_view text) {
  const size_t width = std::max<size_t>(std::min(LiveText::columns(), kWidestText), lead.size() + 20) - lead.size();
  for (std::string start = lead; !text.empty(); start.assign(lead.size(), ' ')) {
    size_t end = text.size() <= width ? text.size() : text.rfind(' ', width);
    if (end == std::string_view::npos) end = std::min(text.find(' '), text.size());
    print_result(start + std::string(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

void print_task(const TaskExplanation& task, const Tried& tried) {
  print_result(fmt::format("\n{}: {}", task.name, full_text(task.roofline.time)));
  print_wrapped("  ", summary_text(task));
  Table inside({"", ">", ">", ""});
  for (const BreakdownRow& row : breakdown_rows(task.phases)) {
    inside.add({"    " + row.name, fmt::format("{:.0f}%", 100 * row.share), brief_text(row.time), row.note});
  }
  if (!task.phases.empty()) inside.print();
  for (const Finding& finding : task.findings) {
    print_wrapped("  - ", fmt::format("{}. {}", title_of(finding.kind), finding.text));
    const auto found = tried.find(&finding);
    print_wrapped("    > ", found == tried.end()
                                ? action_text(task, finding)
                                : fmt::format("Tried {}. {}", finding.edit_text, summary_text(found->second)));
  }
  if (task.findings.empty()) print_wrapped("  ", kNoFindings);
}

void print_explanation(const Explanation& explanation, bool in_full, const Tried& tried) {
  Table table({"task", "arithmetic", ">weight", ">alone", "limit", ">of limit", ">most to gain", ">findings"});
  for (const TaskExplanation& task : explanation.tasks) {
    table.add({task.name, std::string(to_string(task.roofline.arithmetic)), fmt::to_string(task.weight),
               brief_text(task.roofline.time), limit_text(task.roofline), share_text(task.roofline),
               brief_text(estimated_time(task.most_to_gain_ms())), fmt::to_string(task.findings.size())});
  }
  table.print();
  print_result("\n" + summary_text(explanation));
  const size_t shown = in_full ? explanation.tasks.size() : std::min(kTasksInFull, explanation.tasks.size());
  for (const TaskExplanation& task : std::span(explanation.tasks).first(shown)) print_task(task, tried);
  if (const auto rest = static_cast<int64_t>(explanation.tasks.size() - shown); rest > 0) {
    print_result(fmt::format("\nLeft out: {} with less to gain. --all or --task shows them.", counted(rest, "task")));
  }
}

}  // namespace

int explain_command(const Arguments& arguments) {
  check_try(arguments.try_edits);
  const Session session(arguments.settings);
  const ModelPtr model = open_all(arguments).front();
  const std::vector<std::string> keys = keys_of(arguments, *model);
  notice_missing_store(arguments);
  LiveText live(arguments);
  const Interruption interruption;
  const Explanation explanation = explain_model(
      session, *model, keys, interruption.token(),
      [&](std::string_view activity, int64_t done, int64_t total) { live.draw_progress(activity, done, total); });
  if (!arguments.try_edits.empty()) live.draw({"Building, checking and timing the edits."});
  const Tried tried = try_edits(arguments, session, *model, explanation, interruption.token());
  live.draw({});
  if (explanation.busy) print_notice(arguments, kBusyExplanation);
  if (!arguments.try_edits.empty() && tried.empty()) print_notice(arguments, "No such finding offers an edit.");
  if (arguments.json) {
    print_json(json_of(explanation, tried));
  } else {
    print_explanation(explanation, arguments.all || !keys.empty() || !tried.empty(), tried);
  }
  return 0;
}

}  // namespace tilesmith::cli
