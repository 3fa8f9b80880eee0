#include "session/overview.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/comparison.h"
#include "tasks/sized_program.h"
#include "tune/direct_standing.h"
#include "tune/inheritance.h"
#include "tune/selection.h"

namespace tilesmith {
namespace {

std::string shapes_of(const Dag& dag) {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (const TensorId argument : dag.arguments()) {
    const Tensor& tensor = dag.tensor(argument);
    (tensor.role == Role::Output ? outputs : inputs).push_back(shape_text(tensor.shape));
  }
  return fmt::format("{} -> {}", fmt::join(inputs, ", "), fmt::join(outputs, ", "));
}

Time time_of(const Store& store, TrialId trial) { return trial.valid() ? corrected_time(*store.trial(trial)) : Time(); }

void take_standing(TaskRow& row, const Store& store, const Platform& platform, const Standing& standing) {
  row.platform = platform;
  row.standing = standing;
  if (!row.timed()) return;
  const Trial chosen = *store.trial(standing.chosen());
  row.status = standing.pinned.valid()  ? ScheduleStatus::Pinned
               : was_searched(standing) ? ScheduleStatus::Tuned
                                        : ScheduleStatus::TimedDefault;
  if (!platform.from_tvm()) row.schedule = schedule_digest(steps_of(chosen));
  row.time = corrected_time(chosen);
  row.default_time = standing.default_trial.valid() ? time_of(store, standing.default_trial) : row.time;
  if (const auto turns = last_comparison(store, standing.default_trial, chosen.id)) {
    row.speedup = speedup_in_turns(turns->first_ms, turns->second_ms, turns->created);
  }
}

TaskRow row_of(const Task& task) {
  TaskRow row;
  row.key = task.key;
  row.name = task.name;
  row.shapes = shapes_of(task.dag);
  row.ops = task.ops;
  row.weight = task.weight;
  row.runs = task.runs();
  row.sizes = tuned_sizes(task.dag);
  row.family = task.family;
  row.flops = task.dag.flops();
  row.simple = !task.dag.has_reduction();
  row.arithmetic = arithmetic_of(task.dag);
  return row;
}

// The session's own platform, or else the latest older revision of it.
bool take_own_standing(TaskRow& row, const Store& store, const std::map<Platform, Standing>& standings,
                       const Platform& own) {
  for (Platform platform = own; !platform.from_tvm(); --platform.revision) {
    if (!standings.contains(platform)) continue;
    take_standing(row, store, platform, standings.at(platform));
    return true;
  }
  row.platform = own;
  return false;
}

// Fills in what a standing does not tell: an estimate for a task with no time, and a schedule that is inherited.
void take_selections(Overview& overview, const std::vector<Task>& tasks, const Session& session) {
  const bool has_older = std::ranges::any_of(
      session.store().platforms(), [&](const Platform& platform) { return precedes(platform, overview.platform); });
  Program open;
  std::vector<TaskRow*> rows;
  for (const Task& task : tasks) {
    TaskRow& row = *std::ranges::find(overview.tasks, task.key, &TaskRow::key);
    if (row.timed() && !(has_older && same_machine(row.platform, overview.platform))) continue;
    open.tasks.push_back(task);
    rows.push_back(&row);
  }
  const std::vector<Selection> selections =
      select_schedules(open, session.target(), session.store(), false, session.settings().winograd);
  for (size_t i = 0; i < rows.size(); ++i) {
    TaskRow& row = *rows[i];
    const Selection& selection = selections[i];
    row.time = selection.missed() ? estimated_time(selection.ms) : time_of(session.store(), selection.trial);
    if (!row.timed()) row.default_time = row.time;
    if (selection.trial != row.standing.chosen()) row.speedup.reset();
    row.status = status_of(selection);
    row.schedule = schedule_digest(selection.steps);
    if (selection.inherited) row.inheritance = selection.note;
    row.fallback = selection.fallback;
  }
}

void add_fallbacks(Overview& overview, const Model& model) {
  for (const FloatFallback& fallback :
       float_fallbacks(model.program, model.imported ? &model.imported->graph : nullptr)) {
    overview.float_nodes.push_back(fallback);
    const auto row = std::ranges::find(overview.tasks, fallback.task, &TaskRow::key);
    if (row != overview.tasks.end()) row->float_nodes.push_back(fallback);
  }
}

void number_regimes(std::vector<TaskRow>& rows) {
  std::map<std::string, std::vector<TaskRow*>> families;
  for (TaskRow& row : rows) {
    if (!row.family.empty()) families[row.family].push_back(&row);
  }
  for (auto& [family, members] : families) {
    std::ranges::stable_sort(members, {}, &TaskRow::flops);
    for (int place = 0; TaskRow * row : members) {
      row->regime = ++place;
      row->regimes = static_cast<int>(members.size());
    }
  }
}

void add_totals(Overview& overview) {
  const auto weight = [&](const TaskRow& row) { return same_machine(row.platform, overview.platform) ? row.runs : 0; };
  for (const TaskRow& row : overview.tasks) {
    if (!same_machine(row.platform, overview.platform)) continue;
    overview.trials += row.standing.trials;
    if (row.runs == 0) continue;
    add_to(overview.default_time, row.default_time, weight(row));
    add_to(overview.estimate, row.time, weight(row));
  }
  if (!overview.estimate.known()) return;
  for (TaskRow& row : overview.tasks) row.share = weight(row) * row.time.ms / overview.estimate.ms;
}

}  // namespace

std::string regime_text(const TaskRow& row) {
  return row.regimes > 1 ? fmt::format("{} of {}", row.regime, row.regimes) : "";
}

std::string Overview::schedules_of(const Program& program) const {
  std::vector<std::string> digests;
  for (const Task& task : program.tasks) {
    const auto row = std::ranges::find(tasks, task.key, &TaskRow::key);
    if (row == tasks.end()) return {};
    digests.push_back(row->schedule);
  }
  return schedules_digest(digests);
}

int Overview::regime_at(const Program& program, const NamedSizes& sizes) const {
  SizeValues values;
  for (const SizeVariable& size : program.variables)
    values.push_back(sizes.contains(size.name) ? sizes.at(size.name) : size.low);
  const Result<int> served = case_at(program, values);
  if (!served) return 0;
  std::map<TaskId, double> calls;
  for (const Call& call : program.calls) {
    if (call.size_case == *served && call.when.at(values) != 0) ++calls[call.task];
  }
  std::pair<double, int> heaviest;
  for (const auto& [task, count] : calls) {
    const auto row = std::ranges::find(tasks, program.task(task).key, &TaskRow::key);
    if (row != tasks.end() && row->regimes > 1) heaviest = std::max(heaviest, {count * row->time.ms, row->regime});
  }
  return heaviest.second;
}

std::vector<BenchmarkResult> benchmark_history(const Session& session, const Model& model) {
  std::vector<BenchmarkResult> history;
  for (StoredBenchmark& stored : benchmarks_of(session.store(), model.program)) {
    if (same_machine(stored.platform, session.platform())) history.emplace_back(std::move(stored));
  }
  return history;
}

Overview model_overview(const Session& session, const std::vector<ModelPtr>& models) {
  Overview overview;
  overview.platform = session.platform();
  const std::vector<Task> tasks = merged_tasks(models);
  for (const Task& task : tasks) {
    take_own_standing(overview.tasks.emplace_back(row_of(task)), session.store(),
                      usable_standings(session.store(), task.key, session.settings().winograd), overview.platform);
  }
  number_regimes(overview.tasks);
  for (const ModelPtr& model : models) add_fallbacks(overview, *model);
  take_selections(overview, tasks, session);
  add_totals(overview);
  return overview;
}

Overview store_overview(const Session& session) {
  Overview overview;
  overview.platform = session.platform();
  std::vector<Task> tasks;
  for (const StoredTask& stored : session.store().tasks()) {
    const std::optional<Task> task = stored.from_tvm ? std::nullopt : session.store().task(stored.key);
    TaskRow& row = overview.tasks.emplace_back(task ? row_of(*task) : TaskRow());
    row.key = stored.key;
    row.name = stored.name;
    row.weight = 1;
    row.runs = 1;
    row.sizes = stored.sizes;
    row.flops = stored.flops;
    row.simple = !stored.has_reduction;

    const std::map<Platform, Standing> standings =
        usable_standings(session.store(), stored.key, session.settings().winograd);
    if (!take_own_standing(row, session.store(), standings, overview.platform) && !standings.empty()) {
      const auto shown = std::ranges::max_element(standings, {}, [](const auto& entry) { return entry.second.trials; });
      take_standing(row, session.store(), shown->first, shown->second);
    }
    if (task) tasks.push_back(*task);
  }
  take_selections(overview, tasks, session);
  add_totals(overview);
  return overview;
}

ModelPtr open_stored_tasks(const Session& session, const std::vector<std::string>& keys) {
  std::vector<Workload> workloads;
  for (const StoredTask& stored : session.store().tasks()) {
    if (stored.from_tvm || (!keys.empty() && std::ranges::find(keys, stored.key) == keys.end())) continue;
    const Task task = session.store().task(stored.key).value();
    workloads.push_back({.name = task.name, .dag = task.dag, .ops = task.ops});
  }
  if (workloads.empty()) fail("{} has no such task that Tilesmith can tune", session.settings().store.string());
  Model model;
  model.program = workload_program(session.settings().store.stem().string(), workloads);
  return std::make_shared<const Model>(std::move(model));
}

}  // namespace tilesmith
