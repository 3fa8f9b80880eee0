#include "records/rows.h"

#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "compute/dag_json.h"
#include "tasks/program.h"

namespace tilesmith {
namespace {

int64_t task_row(Database& database, const std::string& key) {
  const std::optional<int64_t> id = database.integer("SELECT id FROM tasks WHERE key = ?", key);
  if (!id) fail("{}: the store has no task {}", database.path().string(), key);
  return *id;
}

}  // namespace

std::string json_line(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

nlohmann::json parse_shallow(std::string_view text) {
  static constexpr int kDeepest = 200;
  return nlohmann::json::parse(text, [](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    if (depth > kDeepest) fail("the JSON is nested more than {} deep", kDeepest);
    return true;
  });
}

nlohmann::json task_definition(const Task& task) { return {{"dag", dag_to_json(task.dag)}, {"ops", task.ops}}; }

Task task_from_definition(const nlohmann::json& definition, const std::string& key) {
  Task task{.key = key, .dag = dag_from_json(definition.at("dag")), .ops = definition.at("ops"), .weight = 1};
  if (structural_key(task.dag) != key) fail("the definition of task {} is another task's", key);
  return task;
}

Platform read_platform(Database::Query& row) {
  return {row.text(), static_cast<int>(row.integer()), static_cast<int>(row.integer())};
}

int64_t put_platform(Database& database, const Platform& platform) {
  const auto& [target, threads, revision] = platform;
  const char* const find = "SELECT id FROM platforms WHERE target = ? AND threads = ? AND revision = ?";
  if (const auto id = database.integer(find, target, threads, revision)) return *id;
  database.execute("INSERT INTO platforms (target, threads, revision) VALUES (?, ?, ?)", target, threads, revision);
  return database.last_id();
}

bool has_size_tables(Database& database) { return database.integer("PRAGMA user_version") >= 3; }

void put_task(Database& database, const StoredTask& task, const std::optional<std::string>& definition) {
  database.execute(
      "INSERT INTO tasks (key, name, flops, has_reduction, from_tvm, definition) VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
      "ON CONFLICT (key) DO UPDATE SET name = ?2, flops = ?3, has_reduction = ?4, definition = ?6 "
      "WHERE definition IS NULL AND ?6 IS NOT NULL",
      task.key, task.name, task.flops, task.has_reduction, task.from_tvm, definition);
  if (task.sizes.empty()) return;
  database.execute("INSERT OR IGNORE INTO task_sizes (task, sizes) VALUES (?, ?)", task_row(database, task.key),
                   json_line(task.sizes));
}

std::optional<std::string> stored_definition(Database& database, const std::string& key) {
  auto row = database.query("SELECT definition FROM tasks WHERE key = ? AND definition IS NOT NULL", key);
  return row.next() ? std::optional(row.text()) : std::nullopt;
}

std::string model_digest(const StoredModel& model) {
  nlohmann::json identity = nlohmann::json::array({model.name});
  for (const auto& [task, weight] : model.tasks) identity.push_back({task, weight});
  return digest(json_line(identity));
}

ModelId put_model(Database& database, const StoredModel& model) {
  const std::string identity = model_digest(model);
  if (const auto id = database.integer("SELECT id FROM models WHERE digest = ?", identity)) return ModelId(*id);

  database.execute("INSERT INTO models (digest, name) VALUES (?, ?)", identity, model.name);
  const ModelId id(database.last_id());
  int position = 0;
  for (const auto& [task, weight] : model.tasks) {
    database.execute("INSERT INTO model_tasks (model, position, task, weight) VALUES (?, ?, ?, ?)", id, position++,
                     task_row(database, task), weight);
  }
  return id;
}

RunId put_run(Database& database, const StoredRun& run, const std::vector<EstimatePoint>& estimates) {
  const int changed = database.execute(
      "INSERT INTO runs (uid, kind, label, platform, options, started, updated, seconds, trials, ended) "
      "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 0, ?9) ON CONFLICT (uid) DO UPDATE SET "
      "kind = ?2, label = ?3, options = ?5, started = ?6, updated = ?7, seconds = ?8, ended = ?9 WHERE updated < ?7",
      run.uid, run.kind, run.label, put_platform(database, run.platform), run.options, run.started, run.updated,
      run.seconds, run.ended);
  const RunId id(*database.integer("SELECT id FROM runs WHERE uid = ?", run.uid));
  for (const ModelId model : run.models) {
    database.execute("INSERT OR IGNORE INTO run_models (run, model) VALUES (?, ?)", id, model);
  }
  // A distilled file brings a run without its curve.
  if (!estimates.empty() && (changed > 0 || !database.integer("SELECT 1 FROM estimates WHERE run = ?", id))) {
    database.execute("DELETE FROM estimates WHERE run = ?", id);
    for (const auto& [seconds, trials, ms] : estimates) {
      database.execute("INSERT INTO estimates (run, seconds, trials, ms) VALUES (?, ?, ?, ?)", id, seconds, trials, ms);
    }
  }
  return id;
}

TrialId put_trial(Database& database, const Trial& trial) {
  const bool good = trial.status == TrialStatus::Ok;
  const int64_t task = task_row(database, trial.task);
  const int64_t platform = put_platform(database, trial.platform);
  database.execute(
      "INSERT INTO trials (uid, task, platform, run, status, origin, reason, ms, predicted_ms, seconds, improved, "
      "created) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      trial.uid, task, platform, trial.run, to_string(trial.status), to_string(trial.origin), trial.reason,
      good ? std::optional(trial.ms) : std::nullopt, trial.predicted_ms, trial.seconds, trial.improved, trial.created);
  const TrialId id(database.last_id());
  database.execute(
      "INSERT INTO trial_data (trial, steps, choices, samples_ms, reference_ms, details, code) "
      "VALUES (?, ?, ?, ?, ?, ?, ?)",
      id, trial.steps, json_line(trial.choices), json_line(trial.samples_ms), json_line(trial.reference_ms),
      trial.details, trial.code);
  database.execute(
      "INSERT INTO standings (task, platform, trials, failures, default_trial, best) VALUES (?1, ?2, 1, ?3, ?4, ?5) "
      "ON CONFLICT DO UPDATE SET trials = trials + 1, failures = failures + ?3, "
      "default_trial = coalesce(?4, default_trial), "
      "best = iif(?4 IS NOT NULL AND ?6 < (SELECT ms FROM trials WHERE id = best), ?4, coalesce(best, ?5))",
      task, platform, !good, good && trial.origin == TrialOrigin::Default ? id : TrialId(), good ? id : TrialId(),
      trial.ms);
  database.execute("UPDATE runs SET trials = trials + 1 WHERE id = ?", trial.run);
  return id;
}

}  // namespace tilesmith
