#include "session/overview.h"

#include <fmt/ranges.h>

#include <algorithm>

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

void take_standing(TaskRow& row, const Platform& platform, const Standing& standing) {
  row.platform = platform;
  row.standing = standing;
  row.chosen_ms = standing.chosen_ms();
  row.default_ms = standing.default_trial.valid() && standing.default_ms > 0 ? standing.default_ms : row.chosen_ms;
}

TaskRow row_of(const Task& task) {
  TaskRow row;
  row.key = task.key;
  row.name = task.name;
  row.shapes = shapes_of(task.dag);
  row.ops = task.ops;
  row.weight = task.weight;
  row.flops = task.dag.flops();
  row.simple = !task.dag.has_reduction();
  return row;
}

void estimate(TaskRow& row, const Task& task, const Session& session) {
  Program alone;
  alone.tasks = {task};
  row.default_ms = row.chosen_ms = select_schedules(alone, session.target(), session.store()).front().ms;
}

void add_totals(Overview& overview) {
  const auto total_ms = [&](const TaskRow& row, double ms) {
    return row.platform == overview.platform ? static_cast<double>(row.weight) * ms : 0;
  };
  for (const TaskRow& row : overview.tasks) {
    overview.default_ms += total_ms(row, row.default_ms);
    overview.estimated_ms += total_ms(row, row.chosen_ms);
    if (row.platform == overview.platform) overview.trials += row.standing.trials;
  }
  if (overview.estimated_ms <= 0) return;
  for (TaskRow& row : overview.tasks) row.share = total_ms(row, row.chosen_ms) / overview.estimated_ms;
}

}  // namespace

Overview model_overview(const Session& session, const std::vector<ModelPtr>& models) {
  Overview overview;
  overview.platform = session.platform();
  for (const Task& task : merged_tasks(models)) {
    TaskRow& row = overview.tasks.emplace_back(row_of(task));
    take_standing(row, overview.platform, session.store().standing(task.key, overview.platform));
    if (!row.timed()) estimate(row, task, session);
  }
  add_totals(overview);
  return overview;
}

Overview store_overview(const Session& session) {
  Overview overview;
  overview.platform = session.platform();
  for (const StoredTask& stored : session.store().tasks()) {
    const std::optional<Task> task = stored.from_tvm ? std::nullopt : session.store().task(stored.key);
    TaskRow& row = overview.tasks.emplace_back(task ? row_of(*task) : TaskRow());
    row.key = stored.key;
    row.name = stored.name;
    row.weight = 1;
    row.flops = stored.flops;
    row.simple = !stored.has_reduction;

    const std::map<Platform, Standing> standings = session.store().standings_of(stored.key);
    auto shown = standings.find(overview.platform);
    if (shown == standings.end()) {
      shown = std::ranges::max_element(standings, {}, [](const auto& entry) { return entry.second.trials; });
    }
    row.platform = overview.platform;
    if (shown != standings.end()) take_standing(row, shown->first, shown->second);
    if (task && !row.timed()) estimate(row, *task, session);
  }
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
