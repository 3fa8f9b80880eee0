// The SQLite file that holds tasks, runs and trials.
//
//  1. Each call that writes is one transaction, and survives a kill once it has returned.
//  2. Any number of processes may read and write one file. A reader never waits for a writer.
//  3. A file that is not a store, or comes from a newer version, is refused and left as it was.
//  4. Failures throw UserError with the path and the cause.
//
// Threads may share a Store, whose calls then take turns. A thread that must never wait opens its own.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "records/records.h"
#include "tasks/program.h"

namespace tilesmith {

class Database;

NamedSizes tuned_sizes(const Dag& dag);  // at which its trials are timed; none if no size varies
NamedSizes named_sizes(const Program& program, std::span<const int64_t> values);

std::filesystem::path default_store_path();

class Store {
 public:
  enum class Access {
    Write,  // makes the file and its folder, and migrates an older one
    Read,   // changes nothing; a missing file reads as an empty store, until it appears
  };

  explicit Store(const std::filesystem::path& path, Access access = Access::Write);
  Store(Store&&) noexcept;
  Store& operator=(Store&&) noexcept;
  ~Store();

  const std::filesystem::path& path() const;
  // Differs from its last value if anyone has committed since. It takes microseconds, so poll it.
  int64_t version() const;
  // Makes the calls inside `work` one transaction, which an exception undoes.
  void transaction(const std::function<void()>& work);

  // Adding a task or a model again changes nothing.
  void add_task(const Task& task);
  ModelId add_model(const Program& program);
  std::vector<StoredTask> tasks() const;
  std::optional<Task> task(const std::string& key) const;  // with a weight of 1; none if it came without a DAG
  std::vector<StoredModel> models() const;

  // Reads `kind`, `label`, `platform`, `models` and `options`.
  RunId begin_run(const StoredRun& run);
  void add_estimate(RunId run, const EstimatePoint& point);
  void end_run(RunId run, double seconds, const std::string& why);
  std::vector<StoredRun> runs() const;  // oldest first
  std::vector<EstimatePoint> estimates(RunId run) const;
  std::vector<Platform> platforms() const;

  // The task and the run exist already. A good trial becomes the best if it is marked `improved`, is the first, or is
  // a default with a lower time: so the best is never slower than the default.
  TrialId add_trial(const Trial& trial);
  std::optional<Trial> trial(TrialId id) const;
  // These two go in the order of ids.
  std::vector<TrialRow> trial_rows(const TrialFilter& filter) const;
  void for_each_trial(const TrialFilter& filter, const std::function<void(const Trial&)>& visitor) const;
  int64_t count_trials(const TrialFilter& filter = {}) const;

  Standing standing(const std::string& task, const Platform& platform) const;
  std::map<std::string, Standing> standings(const Platform& platform) const;  // by task
  std::map<Platform, Standing> standings_of(const std::string& task) const;

  // Each takes a good trial, and affects that trial's task and platform.
  void set_best(TrialId trial);
  void pin(TrialId trial);
  void set_baseline(TrialId trial);
  void unpin(const std::string& task, const Platform& platform);
  void clear_baseline(const std::string& task, const Platform& platform);

  // Multiplies the corrected times of a task's trials, or a run's estimates. Samples stay as they were timed.
  void rescale_trials(const std::string& task, const Platform& platform, double factor);
  void rescale_estimates(RunId run, double factor);

  // `model` is whatever identifies the file, such as its canonical path.
  void remember_sizes(const std::string& model, const RememberedSizes& sizes);
  std::optional<RememberedSizes> remembered_sizes(const std::string& model) const;

  // For the rest of records/.
  Database& database() const { return *database_; }

 private:
  std::unique_ptr<Database> database_;
};

}  // namespace tilesmith
