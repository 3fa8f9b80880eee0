#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "inspect/line_code.h"
#include "inspect/units.h"
#include "interruption.h"
#include "opening.h"
#include "session/explanation.h"
#include "session/overview.h"
#include "session/trials.h"
#include "terminal.h"
#include "tune/inheritance.h"

namespace tilesmith::cli {
namespace {

constexpr size_t kContextLines = 4;

TrialId id_of(const std::string& word) {
  int number = -1;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || end != word.data() + word.size() || number < 0) {
    misuse("'{}' is not a trial's number; `tilesmith trials` lists them", word);
  }
  return TrialId(number);
}

using Places = std::map<std::string, TrialId Standing::*>;

const Places& places() {
  static const Places kPlaces{
      {"default", &Standing::default_trial}, {"best", &Standing::best}, {"baseline", &Standing::baseline}};
  return kPlaces;
}

// The best of its task, or the fastest of the others if it is the best itself.
TrialId rival_of(const Session& session, TrialId id) {
  const Trial trial = stored_trial(session, id);
  const TrialId best = session.store().standing(trial.task, trial.platform).best;
  if (best.valid() && best != id) return best;
  TrialFilter filter;
  filter.task = trial.task;
  filter.platform = trial.platform;
  std::vector<TrialRow> rows = session.store().trial_rows(filter);
  std::erase_if(rows, [&](const TrialRow& row) { return row.id == id || row.status != TrialStatus::Ok; });
  if (rows.empty()) fail("the task of trial {} has no other good trial; tune it for longer", id.value);
  return std::ranges::min(rows, {}, &TrialRow::ms).id;
}

// A number, or a place in the task of the trial that `other` numbers, or else in the task with the most trials.
TrialId id_of(const Session& session, const std::string& word, const std::string& other) {
  if (!places().contains(word)) return id_of(word);
  Standing standing;
  std::string task = "the most searched task";
  if (places().contains(other) || other == "rival") {
    for (const TaskRow& row : store_overview(session).tasks) {
      if (row.standing.trials > standing.trials) standing = row.standing;
    }
  } else {
    const Trial trial = stored_trial(session, id_of(other));
    standing = session.store().standing(trial.task, trial.platform);
    task = "the task of trial " + other;
  }
  const TrialId id = standing.*places().at(word);
  if (!id.valid()) fail("{} has no {} trial", task, word);
  return id;
}

TrialId side_of(const Session& session, const std::string& word, const std::string& other) {
  return word == "rival" ? rival_of(session, id_of(session, other, word)) : id_of(session, word, other);
}

ScheduleView view_of(const Arguments& arguments, const TrialDetails& details) {
  for (const ScheduleView view : kScheduleViews) {
    if (to_string(view) == arguments.view) return view;
  }
  return details.task ? ScheduleView::Loops : ScheduleView::Steps;
}

Json json_of(const std::vector<Fact>& facts) {
  Json json = Json::object();
  for (const Fact& fact : facts) json[fact.name] = fact.value;
  return json;
}

Json json_of(const std::vector<LineCode>& code) {
  Json json = Json::array();
  for (const auto& [stage, loop, lines] : code) {
    if (!loop.empty()) json.push_back({{"stage", stage}, {"loop", loop}, {"asm_lines", lines}});
  }
  return json;
}

Json json_of(const std::vector<Difference>& differences) {
  Json json = Json::array();
  for (const Difference& d : differences) json.push_back({{"name", d.name}, {"first", d.first}, {"second", d.second}});
  return json;
}

Json json_of(const TrialRow& trial, const std::string& task, const std::string& name) {
  return {{"id", trial.id.value},
          {"task", task},
          {"name", name},
          {"status", to_string(trial.status)},
          {"reason", trial.reason},
          {"ms", trial.status == TrialStatus::Ok ? Json(trial.ms) : Json()},
          {"origin", to_string(trial.origin)},
          {"run", trial.run.value}};
}

Json json_of(const TrialDetails& details) {
  Json json = json_of(details.trial, details.trial.task, details.task_name);
  json["target"] = details.trial.platform.target;
  json["threads"] = details.trial.platform.threads;
  json["time"] = to_json(corrected_time(details.trial));
  json["measured"] = to_json(measured_time(details.trial));
  json["samples_ms"] = details.trial.samples_ms;
  json["steps"] = Json::parse(details.trial.steps);
  return json;
}

Json json_of(const Attribution& attribution) {
  Json changes = Json::array();
  for (const Change& change : attribution.changes) {
    changes.push_back({{"title", change.title},
                       {"differences", json_of(change.differences)},
                       {"time", to_json(change.time)},
                       {"speedup", to_json(change.speedup)}});
  }
  return {{"summary", summary_text(attribution)},
          {"start", to_json(attribution.start)},
          {"speedup", to_json(attribution.speedup)},
          {"changes", changes}};
}

void print_attribution(const Attribution& attribution) {
  Table table({"Each change, timed in turns", ">time", "speed-up over the line above"});
  table.add({"  the first schedule", brief_text(attribution.start), ""});
  for (const Change& change : attribution.changes) {
    table.add({"  " + change.title, brief_text(change.time), interval_text(change.speedup)});
  }
  print_result("");
  if (!attribution.changes.empty()) table.print();
  print_result(summary_text(attribution));
}

void print_facts(const std::vector<Fact>& facts) {
  Table table({"", ""});
  for (const Fact& fact : facts) table.add({"  " + fact.name, fact.value});
  table.print();
}

void print_differences(const std::string& title, const std::vector<Difference>& differences, const Lines& names) {
  if (differences.empty()) return;
  Table table({title, names[0], names[1]});
  for (const Difference& difference : differences)
    table.add({"  " + difference.name, difference.first, difference.second});
  print_result("");
  table.print();
}

// As `diff -u` would show it.
std::string diff_text(const std::vector<DiffRow>& rows) {
  const auto differs = [](const DiffRow& row) { return row.kind != DiffRow::Kind::Same; };
  std::string text;
  std::string added;  // follows the removed lines of its block
  for (size_t i = 0; i < rows.size(); ++i) {
    const DiffRow& row = rows[i];
    if (differs(row)) {
      if (row.kind != DiffRow::Kind::OnlySecond) text += "- " + row.first + "\n";
      if (row.kind != DiffRow::Kind::OnlyFirst) added += "+ " + row.second + "\n";
      continue;
    }
    text += std::exchange(added, "");
    const size_t start = i - std::min(i, kContextLines);
    const auto near = std::span(rows).subspan(start, std::min(i + kContextLines + 1, rows.size()) - start);
    if (std::ranges::any_of(near, differs)) {
      text += "  " + row.first + "\n";
    } else if (!text.ends_with("  ...\n")) {
      text += "  ...\n";
    }
  }
  return std::ranges::any_of(rows, differs) ? text + added : "";
}

void print_comparison(const TrialComparison& comparison, ScheduleView view) {
  const Lines names{fmt::format("trial {}", comparison.first.trial.id.value),
                    fmt::format("trial {}", comparison.second.trial.id.value)};
  print_result(comparison.first.trial.task == comparison.second.trial.task
                   ? comparison.first.task_name
                   : fmt::format("{}, and {}", comparison.first.task_name, comparison.second.task_name));
  if (names[0] == names[1]) {
    return print_result(
        fmt::format("Both sides are {}. 'tilesmith trials' lists others to compare it with.", names[0]));
  }
  print_differences("Decisions", comparison.decisions, names);
  print_differences("Facts", comparison.facts, names);
  const std::string diff = diff_text(comparison.diff(view));
  print_result(diff.empty() ? fmt::format("\nThe two have the same {}.", to_string(view))
                            : fmt::format("\n--- {}\n+++ {}\n{}", names[0], names[1], diff));
  if (!comparison.timing) {
    print_result("");
    print_facts({{names[0], full_text(corrected_time(comparison.first.trial))},
                 {names[1], full_text(corrected_time(comparison.second.trial))}});
    return print_result(
        fmt::format("No verdict. {}{}", comparison.caveat, comparison.comparable ? " --retime does that." : ""));
  }
  const Retiming& timing = *comparison.timing;
  print_result(fmt::format("\nTimed in {}", counted(std::ssize(timing.first_ms), "turn")));
  print_facts({{names[0], full_text(measured_time(timing.first_ms, timing.when))},
               {names[1], full_text(measured_time(timing.second_ms, timing.when))}});
  print_result(verdict_text(speedup_of(timing), names[0], names[1]) + ".");
}

// For scripts, which expect these fields of any two good trials.
std::optional<Retiming> stored_times(const TrialComparison& comparison) {
  if (!comparison.comparable) return std::nullopt;
  const auto corrected_samples = [](const Trial& trial) {
    std::vector<double> samples = trial.samples_ms;
    for (double& sample : samples) sample *= trial.ms / measured_time(trial).ms;
    return samples.empty() ? std::vector{trial.ms} : samples;
  };
  const Trial& first = comparison.first.trial;
  const Trial& second = comparison.second.trial;
  return Retiming{corrected_samples(first), corrected_samples(second), second.ms / first.ms};
}

// The fastest first, with the trials that have a place in the task however slow they are.
std::vector<TrialRow> listed_trials(const Arguments& arguments, const Session& session, const TaskRow& task) {
  TrialFilter filter;
  filter.task = task.key;
  filter.platform = task.platform;
  std::vector<TrialRow> rows = session.store().trial_rows(filter);
  std::ranges::stable_sort(rows, {},
                           [](const TrialRow& row) { return std::pair(row.status != TrialStatus::Ok, row.ms); });
  std::vector<TrialRow> listed;
  for (const TrialRow& row : rows) {
    const Standing& standing = task.standing;
    const bool has_place = row.id == standing.default_trial || row.id == standing.best || row.id == standing.pinned;
    if (arguments.all || has_place || std::ssize(listed) < arguments.top) listed.push_back(row);
  }
  return listed;
}

std::string note_on(const TrialRow& row, const Standing& standing) {
  if (row.status != TrialStatus::Ok) return fmt::format("{}: {}", to_string(row.status), row.reason);
  if (row.id == standing.pinned) return "pinned";
  if (row.id == standing.best) return "best";
  return row.ms < standing.best_ms ? "not faster when timed again" : "";
}

void print_trials(const TaskRow& task, const std::vector<TrialRow>& rows) {
  print_result(fmt::format("{}: {} on {}", task.name, counted(task.standing.trials, "trial"), to_text(task.platform)));
  Table table({">  trial", ">time", ">GFLOP/s", "origin", ""});
  for (const TrialRow& row : rows) {
    const bool ok = row.status == TrialStatus::Ok;
    table.add({fmt::to_string(row.id.value), brief_text(corrected_time(row.ms)),
               ok && task.flops > 0 ? fmt::format("{:.1f}", gflops_per_second(task.flops, row.ms)) : "-",
               std::string(to_string(row.origin)), note_on(row, task.standing)});
  }
  table.print();
  print_result("");
}

int report_pin(const Arguments& arguments, const Session& session, const Trial& trial) {
  const Standing standing = session.store().standing(trial.task, trial.platform);
  if (arguments.json) {
    print_json({{"task", trial.task},
                {"trial", standing.chosen().valid() ? Json(standing.chosen().value) : Json()},
                {"pinned", standing.pinned.valid()}});
  } else if (standing.chosen().valid()) {
    print_result(fmt::format("Exports for {} use trial {}.", to_text(trial.platform), standing.chosen().value));
  }
  return 0;
}

}  // namespace

int trials_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  notice_missing_store(arguments);
  const Overview overview =
      arguments.models.empty() ? store_overview(session) : model_overview(session, open_all(arguments));
  Json list = Json::array();
  for (const TaskRow& task : overview.tasks) {
    if (task.standing.trials == 0 || !names_task(arguments.task, task.key, task.name)) continue;
    const std::vector<TrialRow> rows = listed_trials(arguments, session, task);
    for (const TrialRow& row : rows) list.push_back(json_of(row, task.key, task.name));
    if (!arguments.json) print_trials(task, rows);
  }
  if (arguments.json) print_json({{"trials", list}});
  if (list.empty())
    print_notice(arguments, fmt::format("There are no such trials for {}.", to_text(overview.platform)));
  return 0;
}

int show_command(const Arguments& arguments) {
  const bool of_loop = !arguments.loop.empty();
  if (of_loop && !arguments.view.empty() && arguments.view != "asm")
    misuse("--loop prints assembly, and no other --view");
  const Session session(arguments.settings);
  const TrialDetails details = open_trial(session, id_of(arguments.trials.front()));
  const ScheduleView view = of_loop ? ScheduleView::Assembly : view_of(arguments, details);
  const ScheduleReport& report = details.report;
  if (!details.task && view != ScheduleView::Steps) fail("trial {}: {}", details.trial.id.value, report.text(view));
  const Result<std::string> text =
      of_loop ? assembly_of_loop(report, arguments.loop) : Result<std::string>(report.text(view));
  if (!text) misuse("--loop {}: {}", arguments.loop, text.reason());
  if (arguments.json) {
    Json json = json_of(details);
    json["decisions"] = json_of(report.decisions);
    json["facts"] = json_of(report.facts);
    json["view"] = to_string(view);
    json["text"] = *text;
    json["loops"] = json_of(report.code);
    print_json(json);
    return 0;
  }
  if (arguments.view.empty() && !of_loop) {
    print_result(fmt::format("Trial {}: {}", details.trial.id.value, details.task_name));
    std::vector<Fact> facts = details.summary;
    facts.insert(facts.end(), report.facts.begin(), report.facts.end());
    print_facts(facts);
    print_result(view == ScheduleView::Steps ? "" : "\n" + report.text(ScheduleView::Steps) + "\n");
  }
  print_result(*text);
  return 0;
}

int compare_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const TrialId first = side_of(session, arguments.trials[0], arguments.trials[1]);
  const TrialId second = side_of(session, arguments.trials[1], arguments.trials[0]);
  TrialComparison comparison = compare_trials(session, first, second);
  Settings settings = arguments.settings;
  if (settings.threads == 0) settings.threads = comparison.first.trial.platform.threads;
  if (arguments.retime) {
    const Interruption interruption;
    comparison.timing = retime_trials(Session(settings), first, second, nullptr, interruption.token());
    comparison.caveat.clear();
  }
  std::optional<Attribution> attribution;
  if (arguments.attribute) {
    const Interruption interruption;
    attribution = attribute_trials(Session(settings), first, second, nullptr, interruption.token());
  }
  const ScheduleView view = view_of(arguments, comparison.first);
  if (!arguments.json) {
    print_comparison(comparison, view);
    if (attribution) print_attribution(*attribution);
    return 0;
  }
  const std::optional<Ratio> speedup = comparison.timing ? speedup_of(*comparison.timing) : std::nullopt;
  const std::optional<Retiming> timing = comparison.timing ? comparison.timing : stored_times(comparison);
  print_json({{"first", json_of(comparison.first)},
              {"second", json_of(comparison.second)},
              {"verdict", timing ? Json(verdict_name(speedup)) : Json()},
              {"ratio", timing ? Json(timing->ratio) : Json()},
              {"speedup", to_json(speedup)},
              {"retimed", arguments.retime},
              {"first_ms", timing ? Json(timing->first_ms) : Json()},
              {"second_ms", timing ? Json(timing->second_ms) : Json()},
              {"caveat", comparison.caveat},
              {"attribution", attribution ? json_of(*attribution) : Json()},
              {"decisions", json_of(comparison.decisions)},
              {"facts", json_of(comparison.facts)},
              {"view", to_string(view)},
              {"diff", diff_text(comparison.diff(view))}});
  return 0;
}

int pin_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const Trial trial = stored_trial(session, id_of(arguments.trials.front()));
  if (trial.status != TrialStatus::Ok) fail("trial {} failed, so it cannot be pinned", trial.id.value);
  if (trial.platform.from_tvm()) fail("trial {} is TVM's, so no export can use it", trial.id.value);
  Store store = session.writable_store();
  pin_trial(store, trial.id);
  return report_pin(arguments, session, trial);
}

int unpin_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const Trial trial = stored_trial(session, id_of(arguments.trials.front()));
  Store store = session.writable_store();
  unpin_task(store, trial.task, trial.platform);
  return report_pin(arguments, session, trial);
}

}  // namespace tilesmith::cli
