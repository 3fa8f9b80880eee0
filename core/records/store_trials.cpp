// The Store's trials and standings.
#include <cmath>
#include <nlohmann/json.hpp>

#include "records/rows.h"
#include "records/store.h"

namespace tilesmith {
namespace {

constexpr std::string_view kRowColumns =
    "SELECT trials.id, run, status, origin, reason, ms, predicted_ms, seconds, improved";
constexpr std::string_view kWholeColumns =
    ", uid, key, target, threads, revision, steps, choices, samples_ms, reference_ms, created, details, code "
    "FROM trials "
    "CROSS JOIN trial_data ON trial = trials.id CROSS JOIN tasks ON tasks.id = task "
    "CROSS JOIN platforms ON platforms.id = platform";
constexpr std::string_view kTaskRow = "(SELECT id FROM tasks WHERE key = ?)";
constexpr std::string_view kPlatformRow =
    "(SELECT id FROM platforms WHERE target = ? AND threads = ? AND revision = ?)";

Database::Query select_trials(Database& database, std::string sql, const TrialFilter& filter) {
  sql += " WHERE trials.id > ?";
  if (filter.task) sql += fmt::format(" AND task = {}", kTaskRow);
  // The unary plus keeps the scan in the order of ids, which spares sorting whole trials.
  if (filter.model) sql += " AND +task IN (SELECT task FROM model_tasks WHERE model = ?)";
  if (filter.target) sql += " AND platform IN (SELECT id FROM platforms WHERE target = ?)";
  if (filter.platform) sql += fmt::format(" AND platform = {}", kPlatformRow);
  if (filter.run) sql += " AND run = ?";
  auto query = database.query(sql + " ORDER BY trials.id LIMIT ?", filter.after.value);
  if (filter.task) query.bind(*filter.task);
  if (filter.model) query.bind(*filter.model);
  if (filter.target) query.bind(*filter.target);
  if (filter.platform) {
    query.bind(filter.platform->target);
    query.bind(filter.platform->threads);
    query.bind(filter.platform->revision);
  }
  if (filter.run) query.bind(*filter.run);
  query.bind(filter.limit.value_or(-1));
  return query;
}

TrialRow read_row(Database::Query& row) {
  return {row.id<TrialId>(),
          row.id<RunId>(),
          parse_trial_status(row.text()).value_or(TrialStatus::Error),
          parse_trial_origin(row.text()).value_or(TrialOrigin::Manual),
          row.text(),
          row.real(),
          row.optional_real(),
          row.real(),
          row.integer() != 0};
}

Trial read_trial(Database::Query& row) {
  const auto json = [&] { return nlohmann::json::parse(row.text()); };
  return {read_row(row), row.text(), row.text(), read_platform(row), row.text(), json(),
          json(),        json(),     row.real(), row.text(),         row.text()};
}

// Gives the task's key, the platform and the standing.
std::string standings_sql(std::string_view condition) {
  return fmt::format(
      "SELECT key, target, threads, revision, trials, failures, default_trial, best, pinned, baseline, "
      "(SELECT ms FROM trials WHERE id = default_trial), (SELECT ms FROM trials WHERE id = best), "
      "(SELECT ms FROM trials WHERE id = pinned) "
      "FROM standings JOIN tasks ON tasks.id = task JOIN platforms ON platforms.id = platform WHERE {}",
      condition);
}

struct StandingRow {
  std::string task;
  Platform platform;
  Standing standing;
};

StandingRow read_standing(Database::Query& row) {
  return {row.text(),
          read_platform(row),
          {row.integer(), row.integer(), row.id<TrialId>(), row.id<TrialId>(), row.id<TrialId>(), row.id<TrialId>(),
           row.real(), row.real(), row.real()}};
}

void set_mark(Database& database, std::string_view column, TrialId trial) {
  const std::string sql = fmt::format(
      "UPDATE standings SET {} = ?1 "
      "WHERE (task, platform) = (SELECT task, platform FROM trials WHERE id = ?1 AND status = 'ok')",
      column);
  database.write([&] {
    if (database.execute(sql, trial) == 0) fail("{}: there is no good trial {}", database.path().string(), trial.value);
  });
}

void clear_mark(Database& database, std::string_view column, const std::string& task, const Platform& platform) {
  const std::string sql =
      fmt::format("UPDATE standings SET {} = NULL WHERE task = {} AND platform = {}", column, kTaskRow, kPlatformRow);
  database.write([&] { database.execute(sql, task, platform.target, platform.threads, platform.revision); });
}

}  // namespace

TrialId Store::add_trial(const Trial& trial) {
  Trial stamped = trial;
  if (stamped.created == 0) stamped.created = unix_seconds();
  transaction([&] {
    {
      auto run = database_->query("SELECT uid, trials FROM runs WHERE id = ?", trial.run);
      check(run.next(), "a trial belongs to a run");
      stamped.uid = run.text();
      stamped.uid += fmt::format("-{}", run.integer() + 1);
    }
    stamped.id = put_trial(*database_, stamped);
    if (trial.improved) set_best(stamped.id);
    database_->execute("UPDATE runs SET seconds = max(seconds, ?), updated = ? WHERE id = ?", trial.seconds,
                       unix_seconds(), trial.run);
  });
  return stamped.id;
}

std::optional<Trial> Store::trial(TrialId id) const {
  std::optional<Trial> result;
  database_->read([&] {
    auto row = database_->query(fmt::format("{}{} WHERE trials.id = ?", kRowColumns, kWholeColumns), id);
    if (row.next()) result = read_trial(row);
  });
  return result;
}

std::vector<TrialRow> Store::trial_rows(const TrialFilter& filter) const {
  std::vector<TrialRow> result;
  database_->read([&] {
    auto row = select_trials(*database_, fmt::format("{} FROM trials", kRowColumns), filter);
    while (row.next()) result.push_back(read_row(row));
  });
  return result;
}

void Store::for_each_trial(const TrialFilter& filter, const std::function<void(const Trial&)>& visitor) const {
  database_->read([&] {
    auto row = select_trials(*database_, fmt::format("{}{}", kRowColumns, kWholeColumns), filter);
    while (row.next()) visitor(read_trial(row));
  });
}

int64_t Store::count_trials(const TrialFilter& filter) const {
  int64_t count = 0;
  database_->read([&] {
    auto row = select_trials(*database_, "SELECT count(*) FROM trials", filter);
    if (row.next()) count = std::min(row.integer(), filter.limit.value_or(INT64_MAX));
  });
  return count;
}

Standing Store::standing(const std::string& task, const Platform& platform) const {
  const std::map<Platform, Standing> all = standings_of(task);
  const auto found = all.find(platform);
  return found == all.end() ? Standing() : found->second;
}

std::map<std::string, Standing> Store::standings(const Platform& platform) const {
  std::map<std::string, Standing> result;
  database_->read([&] {
    auto row = database_->query(standings_sql("target = ? AND threads = ? AND revision = ?"), platform.target,
                                platform.threads, platform.revision);
    while (row.next()) {
      StandingRow found = read_standing(row);
      result.emplace(std::move(found.task), found.standing);
    }
  });
  return result;
}

std::map<Platform, Standing> Store::standings_of(const std::string& task) const {
  std::map<Platform, Standing> result;
  database_->read([&] {
    for (auto row = database_->query(standings_sql("key = ?"), task); row.next();) {
      StandingRow found = read_standing(row);
      result.emplace(std::move(found.platform), found.standing);
    }
  });
  return result;
}

void Store::set_best(TrialId trial) { set_mark(*database_, "best", trial); }
void Store::pin(TrialId trial) { set_mark(*database_, "pinned", trial); }
void Store::set_baseline(TrialId trial) { set_mark(*database_, "baseline", trial); }

void Store::unpin(const std::string& task, const Platform& platform) {
  clear_mark(*database_, "pinned", task, platform);
}

void Store::clear_baseline(const std::string& task, const Platform& platform) {
  clear_mark(*database_, "baseline", task, platform);
}

void Store::rescale_trials(const std::string& task, const Platform& platform, double factor) {
  check(std::isfinite(factor) && factor > 0, "times stay positive");
  const std::string sql =
      fmt::format("UPDATE trials SET ms = ms * ?1, predicted_ms = predicted_ms * ?1 WHERE task = {} AND platform = {}",
                  kTaskRow, kPlatformRow);
  transaction([&] { database_->execute(sql, factor, task, platform.target, platform.threads, platform.revision); });
}

}  // namespace tilesmith
