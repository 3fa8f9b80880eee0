#include "records/timing_log.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "records/rows.h"

namespace tilesmith {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredPeer, name, version, setting, turns_ms, p50_ms, matches, memory_bytes, shares,
                                   our_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredBenchmark, sizes, default_ms, chosen_ms, default_p50_ms, p50_ms, p99_ms, busy,
                                   created, peers)

namespace {

constexpr std::string_view kBenchmarks =
    "SELECT target, threads, revision, schedules, default_ms, chosen_ms, default_p50_ms, p50_ms, p99_ms, busy, "
    "created, "
    "peers, digest FROM benchmarks JOIN platforms ON platforms.id = platform JOIN models ON models.id = model";

// A reader leaves a store of version 1 as it is, without these tables.
bool has_timing_log(Database& database) { return database.integer("PRAGMA user_version") >= 2; }

std::vector<double> read_times(Database::Query& row) { return nlohmann::json::parse(row.text()); }

void read_sizes(Database& database, const std::string& model, StoredBenchmark& benchmark) {
  if (!has_size_tables(database)) return;
  const auto& [target, threads, revision] = benchmark.platform;
  auto row = database.query(
      "SELECT sizes, by_size FROM benchmark_sizes JOIN models ON models.id = model JOIN platforms ON platforms.id = "
      "platform WHERE digest = ? AND created = ? AND target = ? AND threads = ? AND revision = ?",
      model, benchmark.created, target, threads, revision);
  if (!row.next()) return;
  nlohmann::json::parse(row.text()).get_to(benchmark.sizes);
  nlohmann::json::parse(row.text()).get_to(benchmark.by_size);
  for (StoredBenchmark& point : benchmark.by_size) {
    point.platform = benchmark.platform;
    point.schedules = benchmark.schedules;
  }
}

// With its model's digest.
std::pair<StoredBenchmark, std::string> read_benchmark(Database& database, Database::Query& row) {
  StoredBenchmark benchmark{
      read_platform(row), row.text(), read_times(row),    read_times(row), row.real(),
      row.real(),         row.real(), row.integer() != 0, row.real(),      nlohmann::json::parse(row.text())};
  std::string model = row.text();
  read_sizes(database, model, benchmark);
  return {std::move(benchmark), std::move(model)};
}

void put_benchmark(Database& database, const std::string& model, const StoredBenchmark& benchmark) {
  database.execute(
      "INSERT OR IGNORE INTO benchmarks (model, platform, schedules, default_ms, chosen_ms, default_p50_ms, p50_ms, "
      "p99_ms, busy, created, peers) SELECT id, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM models WHERE digest = ?",
      put_platform(database, benchmark.platform), benchmark.schedules, json_line(benchmark.default_ms),
      json_line(benchmark.chosen_ms), benchmark.default_p50_ms, benchmark.p50_ms, benchmark.p99_ms, benchmark.busy,
      benchmark.created, json_line(benchmark.peers), model);
  if (benchmark.sizes.empty()) return;
  database.execute(
      "INSERT OR IGNORE INTO benchmark_sizes (model, created, platform, sizes, by_size) "
      "SELECT id, ?, ?, ?, ? FROM models WHERE digest = ?",
      benchmark.created, put_platform(database, benchmark.platform), json_line(benchmark.sizes),
      json_line(benchmark.by_size), model);
}

std::string digest_of(const Program& program) {
  StoredModel model{.name = program.name};
  for (const Task& task : program.tasks) model.tasks.push_back({task.key, task.weight});
  return model_digest(model);
}

}  // namespace

void add_comparison(Store& store, StoredComparison comparison) {
  if (comparison.created == 0) comparison.created = unix_seconds();
  store.transaction([&] {
    store.database().execute(
        "INSERT OR IGNORE INTO comparisons (first, second, in_model, first_ms, second_ms, created) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        comparison.first, comparison.second, comparison.in_model, json_line(comparison.first_ms),
        json_line(comparison.second_ms), comparison.created);
  });
}

std::optional<StoredComparison> last_comparison(const Store& store, TrialId first, TrialId second) {
  std::optional<StoredComparison> found;
  Database& database = store.database();
  database.read([&] {
    if (!has_timing_log(database)) return;
    auto row = database.query(
        "SELECT first, second, in_model, first_ms, second_ms, created FROM comparisons "
        "WHERE (first = ?1 AND second = ?2) OR (first = ?2 AND second = ?1) ORDER BY created DESC LIMIT 1",
        first, second);
    if (!row.next()) return;
    found = {row.id<TrialId>(), row.id<TrialId>(), row.integer() != 0, read_times(row), read_times(row), row.real()};
  });
  if (found && found->first != first) {
    std::swap(found->first, found->second);
    std::swap(found->first_ms, found->second_ms);
  }
  return found;
}

void add_benchmark(Store& store, const Program& program, const StoredBenchmark& benchmark) {
  store.transaction([&] {
    store.add_model(program);
    put_benchmark(store.database(), digest_of(program), benchmark);
  });
}

std::vector<StoredBenchmark> benchmarks_of(const Store& store, const Program& program) {
  std::vector<StoredBenchmark> found;
  Database& database = store.database();
  database.read([&] {
    if (!has_timing_log(database)) return;
    auto row = database.query(fmt::format("{} WHERE digest = ? ORDER BY created", kBenchmarks), digest_of(program));
    while (row.next()) found.push_back(read_benchmark(database, row).first);
  });
  return found;
}

void merge_timing_log(Store& store, const Store& source) {
  if (!has_timing_log(source.database())) return;
  for (auto row = source.database().query(kBenchmarks); row.next();) {
    const auto [benchmark, model] = read_benchmark(source.database(), row);
    put_benchmark(store.database(), model, benchmark);
  }
  const auto id_here = [&](const std::string& uid) {
    return TrialId(*store.database().integer("SELECT id FROM trials WHERE uid = ?", uid));
  };
  auto row = source.database().query(
      "SELECT a.uid, b.uid, in_model, first_ms, second_ms, comparisons.created FROM comparisons "
      "JOIN trials AS a ON a.id = first JOIN trials AS b ON b.id = second");
  while (row.next()) {
    add_comparison(store, {id_here(row.text()), id_here(row.text()), row.integer() != 0, read_times(row),
                           read_times(row), row.real()});
  }
}

}  // namespace tilesmith
