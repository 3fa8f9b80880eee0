// A store and a machine to time on: what every command of the CLI and the workbench works with.
//
// The functions of this folder block, return plain values, and may be called from several threads at once. Bad input
// throws UserError. A stop request throws Cancelled, unless the result has a way to say so. Generated code runs only
// in worker processes.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "deploy/build.h"
#include "measure/measurer.h"
#include "records/store.h"
#include "session/model.h"
#include "session/settings.h"
#include "target/cpu_counts.h"
#include "tune/tuner.h"

namespace tilesmith {

struct Outlook;

// An activity, such as "compiling", and how much of it is done. Called from any thread, one call at a time.
using ProgressFunction = std::function<void(std::string_view activity, int64_t done, int64_t total)>;

// Its settings never change: to change one, make another session, which takes about a millisecond.
class Session {
 public:
  explicit Session(Settings settings = {});

  const Settings& settings() const { return settings_; }

  // For reading, while anyone writes: version(), trial_rows(), runs(), estimates(), and records/exchange.h's exports.
  const Store& store() const { return reader_; }
  // A new connection for pins, baselines, imports and merges. Only this makes the file.
  Store writable_store() const;

  // For what is worth keeping but no reason to make a store, or to fail. Returns whether `write` was committed.
  bool write_if_possible(const std::function<void(Store&)>& write) const;

  // With runners, the first call connects to one, unless the settings give both the target and the threads.
  Target target(std::stop_token stop = {}) const;
  Platform platform(std::stop_token stop = {}) const { return platform_of(target(stop)); }
  // Of the machine that times trials. It never waits, so a runner's are not known until it has been connected.
  std::optional<CpuCounts> cpu_counts() const;

  // Continues from what the store holds. Stopping through `control` returns normally, with every trial kept.
  // `outlook`, if given, gets whether more tuning is worth it, which takes a little more timing.
  TuneProgress tune(const std::vector<ModelPtr>& models, const TuneOptions& options, TuneControl& control,
                    const TuneListener& listener = {}, Outlook* outlook = nullptr) const;
  // The workers of the call that is now measuring, if one is. It never waits.
  std::vector<WorkerStatus> workers() const;

  // The sizes that were last given for an ONNX file.
  std::optional<RememberedSizes> remembered_sizes(const std::filesystem::path& model) const;
  void remember_sizes(const std::filesystem::path& model, const RememberedSizes& sizes) const;

  // For the rest of this folder.
  std::vector<std::string> runner_commands() const;
  std::shared_ptr<Measurer> start_measurer(std::stop_token stop) const;
  BuildOptions build_options(std::stop_token stop, ProgressFunction progress) const;

 private:
  Settings settings_;
  Store reader_;
  mutable std::mutex mutex_;
  mutable std::optional<Target> target_;
  mutable std::optional<CpuCounts> counts_;
  mutable Measurer* measurer_ = nullptr;  // not owned, so that workers() is never the one to stop its processes
};

}  // namespace tilesmith
