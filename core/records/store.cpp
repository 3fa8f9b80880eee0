// The Store's tasks, models, runs and remembered sizes. Its trials are in store_trials.cpp.
#include "records/store.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "base/files.h"
#include "compute/varying.h"
#include "records/rows.h"
#include "tasks/input_buffers.h"

namespace tilesmith {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Interval, low, high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RememberedSizes, dims, shapes, dim_ranges, shape_ranges, typical,
                                                states)

namespace {

std::string new_uid() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}", entropy(), entropy());
}

}  // namespace

NamedSizes tuned_sizes(const Dag& dag) {
  NamedSizes sizes;
  for (const SizeVariable& variable : size_variables(dag)) sizes[variable.name] = variable.typical;
  return sizes;
}

NamedSizes named_sizes(const Program& program, std::span<const int64_t> values) {
  NamedSizes sizes;
  for (const SizeVariable& variable : program.variables) sizes[variable.name] = values[variable.number];
  return sizes;
}

std::filesystem::path default_store_path() { return data_folder() / "records.db"; }

Store::Store(const std::filesystem::path& path, Access access)
    : database_(std::make_unique<Database>(path, access == Access::Write)) {}
Store::Store(Store&&) noexcept = default;
Store& Store::operator=(Store&&) noexcept = default;
Store::~Store() = default;

const std::filesystem::path& Store::path() const { return database_->path(); }
int64_t Store::version() const { return database_->version(); }
void Store::transaction(const std::function<void()>& work) { database_->write(work); }

void Store::add_task(const Task& task) {
  const StoredTask row{task.key, task.name, task.dag.flops(), task.dag.has_reduction(), false, tuned_sizes(task.dag)};
  const std::string definition = json_line(task_definition(task));
  transaction([&] {
    put_task(*database_, row, definition);
    if (has_buffers(task.dag))
      database_->execute("UPDATE tasks SET definition = ? WHERE key = ?", definition, task.key);
  });
}

ModelId Store::add_model(const Program& program) {
  StoredModel model{.name = program.name};
  transaction([&] {
    for (const Task& task : program.tasks) {
      add_task(task);
      model.tasks.push_back({task.key, task.weight});
    }
    model.id = put_model(*database_, model);
  });
  return model.id;
}

std::vector<StoredTask> Store::tasks() const {
  std::vector<StoredTask> result;
  database_->read([&] {
    auto row = database_->query("SELECT key, name, flops, has_reduction, from_tvm FROM tasks ORDER BY id");
    while (row.next()) result.push_back({row.text(), row.text(), row.real(), row.integer() != 0, row.integer() != 0});
    if (!has_size_tables(*database_)) return;
    auto task = result.begin();
    for (auto sized = database_->query("SELECT key, sizes FROM task_sizes JOIN tasks ON id = task ORDER BY id");
         sized.next();) {
      task = std::ranges::find(task, result.end(), sized.text(), &StoredTask::key);
      task->sizes = nlohmann::json::parse(sized.text());
    }
  });
  return result;
}

std::optional<Task> Store::task(const std::string& key) const {
  std::optional<Task> result;
  database_->read([&] {
    auto row = database_->query("SELECT definition, name FROM tasks WHERE key = ? AND definition IS NOT NULL", key);
    if (!row.next()) return;
    result = task_from_definition(nlohmann::json::parse(row.text()), key);
    result->name = row.text();
  });
  return result;
}

std::vector<StoredModel> Store::models() const {
  std::vector<StoredModel> result;
  database_->read([&] {
    for (auto row = database_->query("SELECT id, name FROM models ORDER BY id"); row.next();) {
      StoredModel model{row.id<ModelId>(), row.text()};
      auto entry = database_->query(
          "SELECT key, weight FROM model_tasks JOIN tasks ON tasks.id = task WHERE model = ? ORDER BY position",
          model.id);
      while (entry.next()) model.tasks.push_back({entry.text(), entry.integer()});
      result.push_back(std::move(model));
    }
  });
  return result;
}

RunId Store::begin_run(const StoredRun& run) {
  const double now = unix_seconds();
  StoredRun fresh{{}, new_uid(), run.kind, run.label, run.platform, run.models, run.options};
  fresh.started = fresh.updated = now;
  transaction([&] { fresh.id = put_run(*database_, fresh); });
  return fresh.id;
}

void Store::add_estimate(RunId run, const EstimatePoint& point) {
  transaction([&] {
    database_->execute("INSERT INTO estimates (run, seconds, trials, ms) VALUES (?, ?, ?, ?)", run, point.seconds,
                       point.trials, point.ms);
  });
}

void Store::end_run(RunId run, double seconds, const std::string& why) {
  transaction([&] {
    database_->execute("UPDATE runs SET seconds = ?, ended = ?, updated = ? WHERE id = ?", seconds, why, unix_seconds(),
                       run);
  });
}

std::vector<StoredRun> Store::runs() const {
  std::vector<StoredRun> result;
  database_->read([&] {
    auto row = database_->query(
        "SELECT runs.id, uid, kind, label, target, threads, revision, options, started, seconds, trials, ended, "
        "updated FROM runs JOIN platforms ON platforms.id = platform ORDER BY started, runs.id");
    while (row.next()) {
      StoredRun run{.id = row.id<RunId>(),
                    .uid = row.text(),
                    .kind = row.text(),
                    .label = row.text(),
                    .platform = read_platform(row),
                    .options = row.text(),
                    .started = row.real(),
                    .seconds = row.real(),
                    .trials = row.integer(),
                    .ended = row.text(),
                    .updated = row.real()};
      auto model = database_->query("SELECT model FROM run_models WHERE run = ? ORDER BY rowid", run.id);
      while (model.next()) run.models.push_back(model.id<ModelId>());
      result.push_back(std::move(run));
    }
  });
  return result;
}

std::vector<EstimatePoint> Store::estimates(RunId run) const {
  std::vector<EstimatePoint> result;
  database_->read([&] {
    auto row = database_->query("SELECT seconds, trials, ms FROM estimates WHERE run = ? ORDER BY rowid", run);
    while (row.next()) result.push_back({row.real(), row.integer(), row.real()});
  });
  return result;
}

void Store::rescale_estimates(RunId run, double factor) {
  transaction([&] { database_->execute("UPDATE estimates SET ms = ms * ? WHERE run = ?", factor, run); });
}

std::vector<Platform> Store::platforms() const {
  std::vector<Platform> result;
  database_->read([&] {
    auto row = database_->query("SELECT target, threads, revision FROM platforms ORDER BY id");
    while (row.next()) result.push_back(read_platform(row));
  });
  return result;
}

void Store::remember_sizes(const std::string& model, const RememberedSizes& sizes) {
  const std::string text = json_line(sizes);
  transaction([&] { database_->execute("REPLACE INTO remembered_sizes (model, sizes) VALUES (?, ?)", model, text); });
}

std::optional<RememberedSizes> Store::remembered_sizes(const std::string& model) const {
  std::optional<RememberedSizes> result;
  database_->read([&] {
    auto row = database_->query("SELECT sizes FROM remembered_sizes WHERE model = ?", model);
    if (row.next()) result = nlohmann::json::parse(row.text()).get<RememberedSizes>();
  });
  return result;
}

}  // namespace tilesmith
