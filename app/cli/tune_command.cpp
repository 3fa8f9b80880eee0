#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "commands.h"
#include "inspect/outlook.h"
#include "inspect/units.h"
#include "interruption.h"
#include "machine_notices.h"
#include "measure/restart_log.h"
#include "opening.h"
#include "session/overview.h"
#include "terminal.h"

namespace tilesmith::cli {
namespace {

constexpr double kDefaultSeconds = 120;
constexpr double kSecondsBetweenLines = 5;

double total_ms(const TaskProgress& task) { return task.runs() * task.standing.chosen_ms(); }

std::string estimate_text(const TuneProgress& progress) {
  const bool timed =
      std::ranges::all_of(progress.tasks, [](const TaskProgress& task) { return task.standing.best.valid(); });
  const auto text = [&](double ms) { return brief_text(timed ? corrected_time(ms) : estimated_time(ms)); };
  return fmt::format("default {} > estimated {}", text(progress.default_ms), text(progress.estimated_ms));
}

std::string speed_text(double flops, double ms) {
  return flops > 0 && ms > 0 ? fmt::format("{:.1f}", gflops_per_second(flops, ms)) : "-";
}

std::string trials_text(const TuneProgress& progress) {
  return counted(progress.trials, "trial") +
         (progress.failures > 0 ? fmt::format(" ({} failed)", progress.failures) : "");
}

std::string_view phase_text(TunePhase phase) {
  return phase == TunePhase::Defaults     ? "timing the default schedules"
         : phase == TunePhase::Confirming ? "confirming the winners in the whole model"
                                          : to_string(phase);
}

std::string_view end_text(TuneEnd end) {
  switch (end) {
    case TuneEnd::Time:
    case TuneEnd::Trials: return "the budget is spent";
    case TuneEnd::Stopped: return "interrupted, with every trial kept";
    case TuneEnd::Goal: return "the goal is reached";
    case TuneEnd::Converged: return "the search has stopped improving";
    case TuneEnd::Exhausted: return "there is nothing left to try";
    case TuneEnd::Failed: break;
  }
  return "every candidate fails";
}

// The `limit` tasks that take the most time, with a mark at the one being tuned.
Table live_table(const TuneProgress& progress, size_t limit) {
  std::vector<const TaskProgress*> tasks;
  for (const TaskProgress& task : progress.tasks) tasks.push_back(&task);
  std::ranges::stable_sort(tasks, std::greater(), [](const TaskProgress* task) { return total_ms(*task); });
  tasks.resize(std::min(tasks.size(), limit));

  Table table({"  task", ">weight", ">share", ">trials", ">default", ">best", ">GFLOP/s"});
  for (const TaskProgress* task : tasks) {
    const Standing& standing = task->standing;
    const bool timed = standing.chosen().valid();
    table.add({(task->state == TaskState::Tuning ? "> " : "  ") + task->name, fmt::to_string(task->weight),
               timed ? fmt::format("{:.1f}%", 100 * total_ms(*task) / progress.estimated_ms) : "-",
               fmt::to_string(standing.trials), brief_text(corrected_time(standing.default_ms)),
               brief_text(corrected_time(standing.chosen_ms())), speed_text(task->flops, standing.chosen_ms())});
  }
  return table;
}

Table final_table(Overview overview) {
  std::ranges::stable_sort(overview.tasks, std::greater(), &TaskRow::share);
  Table table({"task", ">weight", ">share", ">trials", ">default", ">best", ">speed-up", ">GFLOP/s", ">trial"});
  for (const TaskRow& row : overview.tasks) {
    table.add({row.name, fmt::to_string(row.weight), fmt::format("{:.1f}%", 100 * row.share),
               fmt::to_string(row.standing.trials), brief_text(row.default_time), brief_text(row.time),
               brief_text(row.speedup), speed_text(row.flops, row.standing.chosen_ms()),
               row.timed() ? fmt::to_string(row.standing.chosen().value) : "-"});
  }
  return table;
}

// A progress bar over a live table on a terminal, and plain lines elsewhere.
class Display {
 public:
  Display(const Arguments& arguments, const Session& session)
      : arguments_(arguments), session_(session), live_(arguments) {
    if (const auto notice = store_notice(session)) print_notice(arguments, *notice);
    if (!session.runner_commands().empty()) print_notice(arguments, "Waiting for a runner.");
  }

  void show(const TuneProgress& progress) {
    if (!std::exchange(started_, true)) report_threads();
    report_workers();
    const bool new_phase = std::exchange(phase_, progress.phase) != progress.phase;
    if (progress.phase == TunePhase::Done) return;
    if (live_.is_live()) {
      if (new_phase || live_.is_due()) draw(progress);
    } else if (new_phase || progress.seconds - printed_at_ >= kSecondsBetweenLines) {
      printed_at_ = progress.seconds;
      print_notice(arguments_, fmt::format("{} {}: {}, {}", clock_text(progress.seconds), phase_text(progress.phase),
                                           trials_text(progress), estimate_text(progress)));
    }
  }

  void tell(const std::string& message) {
    last_message_ = message;
    if (!live_.is_live()) print_notice(arguments_, "  " + message);
  }

 private:
  void report_threads() const {
    const auto notice = threads_notice(session_.cpu_counts().value_or(CpuCounts()), arguments_.settings.threads);
    if (notice) print_notice(arguments_, *notice);
  }

  void report_workers() {
    const std::vector<WorkerStatus> workers = session_.workers();
    // These also come to tell(), but on a terminal the next message would replace them.
    for (const std::string& line : live_.is_live() ? restarts_.news(workers) : Lines()) {
      live_.draw({});
      print_notice(arguments_, line);
    }
    for (const WorkerStatus& worker : workers) {
      if (worker.activity != WorkerStatus::Activity::Lost || !lost_.insert(worker.name).second) continue;
      live_.draw({});
      print_message(fmt::format("Lost {}: {}", worker.name, worker.detail));
    }
  }

  void draw(const TuneProgress& progress) {
    constexpr size_t kOtherLines = 8;
    const size_t room = std::max(LiveText::rows(), kOtherLines + 1) - kOtherLines;
    const std::string left = progress.seconds_left ? fmt::format(", {} left", clock_text(*progress.seconds_left)) : "";
    Lines lines{fmt::format("{} {:3.0f}%  {}{}  {}", bar(progress.fraction, 24), 100 * std::min(progress.fraction, 1.0),
                            clock_text(progress.seconds), left, phase_text(progress.phase)),
                fmt::format("{}   {}", estimate_text(progress), trials_text(progress)), ""};
    for (std::string& line : live_table(progress, room).lines(LiveText::columns())) lines.push_back(std::move(line));
    if (progress.tasks.size() > room) lines.push_back(fmt::format("  and {} more", progress.tasks.size() - room));
    lines.insert(lines.end(), {"", last_message_.empty() ? "Ctrl-C stops, and keeps every trial." : last_message_});
    live_.draw(lines);
  }

  const Arguments& arguments_;
  const Session& session_;
  LiveText live_;
  TunePhase phase_ = TunePhase::Done;
  double printed_at_ = 0;
  std::string last_message_;
  std::set<std::string> lost_;
  RestartLog restarts_;
  bool started_ = false;
};

TuneOptions options_of(const Arguments& arguments, const std::vector<ModelPtr>& models) {
  TuneOptions options = arguments.tuning;
  if (!options.seconds && !options.trials) options.seconds = kDefaultSeconds;
  options.only.clear();
  for (const std::string& text : arguments.tuning.only) {
    const size_t before = options.only.size();
    for (const Task& task : merged_tasks(models)) {
      if (names_task(text, task.key, task.name)) options.only.push_back(task.key);
    }
    if (options.only.size() == before)
      misuse("--only {}: no task has such a key or name; `tilesmith tasks` lists them", text);
  }
  return options;
}

TuneProgress tune_until_interrupted(const Arguments& arguments, const Session& session,
                                    const std::vector<ModelPtr>& models, Outlook& outlook) {
  const TuneOptions options = options_of(arguments, models);
  Display display(arguments, session);
  TuneControl control;
  const Interruption interruption;
  const std::stop_callback stop(interruption.token(), [&] { control.stop(); });
  return session.tune(models, options, control,
                      {[&](const TuneProgress& progress) { display.show(progress); },
                       [&](const std::string& message) { display.tell(message); }},
                      &outlook);
}

RefusalCounts all_refusals(const TuneProgress& progress) {
  RefusalCounts all;
  for (const TaskProgress& task : progress.tasks) all.add(task.refusals);
  return all;
}

void print_refusals(const TuneProgress& progress) {
  constexpr size_t kReasonsShown = 5;
  const std::vector<RefusalCount> reasons = all_refusals(progress).by_reason();
  if (reasons.empty()) return;
  Table table({">refused", "step", "reason"});
  for (size_t i = 0; i < std::min(reasons.size(), kReasonsShown); ++i)
    table.add({fmt::to_string(reasons[i].count), reasons[i].what, reasons[i].reason});
  print_result("");
  table.print();
  if (reasons.size() > kReasonsShown)
    print_result(
        fmt::format("and {}, which --json lists", counted(std::ssize(reasons) - kReasonsShown, "rarer reason")));
}

Json json_of(const RefusalCounts& refusals) {
  Json list = Json::array();
  for (const auto& [what, reason, count] : refusals.by_reason())
    list.push_back({{"step", what}, {"reason", reason}, {"count", count}});
  return list;
}

Json json_of(const TuneProgress& progress, const Overview& overview, const Outlook& outlook) {
  Json tasks = Json::array();
  for (const TaskProgress& task : progress.tasks) {
    const Standing& standing = task.standing;
    const TaskRow& row = *std::ranges::find(overview.tasks, task.key, &TaskRow::key);
    tasks.push_back({{"key", task.key},
                     {"name", task.name},
                     {"weight", task.weight},
                     {"runs", task.runs()},
                     {"sizes", row.sizes},
                     {"flops", static_cast<int64_t>(task.flops)},
                     {"trials", standing.trials},
                     {"new_trials", task.new_trials},
                     {"failures", standing.failures},
                     {"default_ms", row.default_time.ms},
                     {"best_ms", row.timed() ? row.standing.best_ms : row.time.ms},
                     {"time", to_json(row.time)},
                     {"speedup", to_json(row.speedup)},
                     {"timed", row.timed()},
                     {"best_trial", standing.best.valid() ? Json(standing.best.value) : Json()},
                     {"state", to_string(task.state)},
                     {"refusals", json_of(task.refusals)},
                     {"fallback", task.fallback.empty() ? Json() : Json(task.fallback)}});
  }
  return {{"trials", progress.trials},
          {"failures", progress.failures},
          {"seconds", progress.seconds},
          {"search_seconds", progress.search_seconds},
          {"default_ms", overview.default_time.ms},
          {"estimated_ms", overview.estimate.ms},
          {"estimate", to_json(overview.estimate)},
          {"busy", progress.busy},
          {"ended", to_string(progress.end.value_or(TuneEnd::Stopped))},
          {"more_tuning", to_json(outlook)},
          {"run", progress.run.value},
          {"target", overview.platform.target},
          {"threads", overview.platform.threads},
          {"refusals", json_of(all_refusals(progress))},
          {"tasks", tasks}};
}

}  // namespace

int tune_command(const Arguments& arguments) {
  const Session session(arguments.settings);
  const std::vector<ModelPtr> models = open_all(arguments);
  Outlook outlook;
  const TuneProgress progress = tune_until_interrupted(arguments, session, models, outlook);
  for (const TaskProgress& task : progress.tasks) {
    if (task.state == TaskState::Failed) print_message(fmt::format("Gave up on {}: {}", task.name, task.failure));
    if (!task.fallback.empty())
      print_message(fmt::format("The default of {} is plain loops: {}", task.name, task.fallback));
  }
  const auto skipped = std::ranges::count(progress.tasks, TaskState::Skipped, &TaskProgress::state);
  if (skipped > 0 && arguments.tuning.only.empty()) {
    print_notice(
        arguments,
        fmt::format("Left out {} with little weight at the typical sizes; a long budget or --only tunes those.",
                    counted(skipped, "task")));
  }
  const Overview overview = model_overview(session, models);
  if (arguments.json) {
    print_json(json_of(progress, overview, outlook));
    return 0;
  }
  final_table(overview).print();
  if (std::ranges::any_of(models, &Model::varies)) print_result(kTypicalTotals);
  print_refusals(progress);
  print_result(fmt::format("\n{} in {}; {}\ndefault {} > estimated {}; `tilesmith bench` measures both\n{}",
                           trials_text(progress), clock_text(progress.seconds),
                           end_text(progress.end.value_or(TuneEnd::Stopped)), brief_text(overview.default_time),
                           brief_text(overview.estimate), kTimeLegend));
  print_result(fmt::format("\n{} {}", verdict_text(outlook), outlook.reason));
  return 0;
}

}  // namespace tilesmith::cli
