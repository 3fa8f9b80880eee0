#include "session/session.h"

#include <unistd.h>

#include <chrono>

#include "base/files.h"
#include "inspect/outlook.h"
#include "measure/restart_log.h"
#include "measure/worker_pool.h"
#include "runner/probe.h"
#include "target/affinity.h"
#include "target/topology.h"
#include "tasks/input_buffers.h"

namespace tilesmith {
namespace {

Settings completed(Settings settings) {
  if (settings.store.empty()) settings.store = default_store_path();
  if (!settings.target.empty()) parse_target(settings.target);  // so that a wrong name is refused before any work
  return settings;
}

std::optional<std::filesystem::path> compile_cache(const Settings& settings) {
  return settings.cache ? std::optional(cache_folder() / "kernels") : std::nullopt;
}

std::chrono::milliseconds milliseconds(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

std::string file_identity(const std::filesystem::path& model) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(model)).string();
}

void adopt_stored_buffers(Task& task, const Store& store) {
  if (has_buffers(task.dag)) return;
  if (const std::optional<Task> stored = store.task(task.key); stored && has_buffers(stored->dag)) {
    task.dag.tensors = stored->dag.tensors;
    task.dag.stages = stored->dag.stages;
  }
}

// Adds the workers' restarts to its messages.
TuneListener telling_restarts(const TuneListener& listener, const Measurer& measurer) {
  if (!listener.on_message) return listener;
  TuneListener telling = listener;
  telling.on_progress = [&, restarts = RestartLog()](const TuneProgress& progress) mutable {
    for (const std::string& line : restarts.news(measurer.workers())) listener.on_message(line);
    if (listener.on_progress) listener.on_progress(progress);
  };
  return telling;
}

}  // namespace

Session::Session(Settings settings)
    : settings_(completed(std::move(settings))), reader_(settings_.store, Store::Access::Read) {}

Store Session::writable_store() const { return Store(settings_.store); }

bool Session::write_if_possible(const std::function<void(Store&)>& write) const {
  if (access(settings_.store.c_str(), W_OK) != 0) return false;
  try {
    Store store = writable_store();
    store.transaction([&] { write(store); });
    return true;
  } catch (const UserError&) {
    return false;
  }
}

Target Session::target(std::stop_token stop) const {
  {
    const std::scoped_lock lock(mutex_);
    if (target_) return *target_;
  }
  const std::vector<std::string> runners = runner_commands();
  const bool is_given = !settings_.target.empty() && settings_.threads > 0;
  std::optional<RunnerInfo> runner;
  if (!runners.empty() && !is_given) runner = probe_runner(runners.front(), stop);
  const Target machine = runner ? runner->target : host_target();
  Target target = settings_.target.empty() ? machine : parse_target(settings_.target);
  target.threads = settings_.threads > 0 ? settings_.threads : machine.threads;

  const std::scoped_lock lock(mutex_);
  if (!target_) target_ = target;
  if (runner) counts_ = runner->counts;
  return *target_;
}

std::optional<CpuCounts> Session::cpu_counts() const {
  const std::scoped_lock lock(mutex_);
  if (!counts_ && runner_commands().empty()) counts_ = count_cpus(allowed_cpus());
  return counts_;
}

TuneProgress Session::tune(const std::vector<ModelPtr>& models, const TuneOptions& options, TuneControl& control,
                           const TuneListener& listener, Outlook* outlook) const {
  std::vector<Program> programs;
  Store store = writable_store();
  TuneOptions allowed = options;
  allowed.winograd = options.winograd && settings_.winograd;
  for (const ModelPtr& model : models) {
    for (Task& task : programs.emplace_back(model->program).tasks) adopt_stored_buffers(task, store);
    // Loose tasks make no model to confirm in.
    if (!model->is_complete() || (!model->imported && model->program.tasks.size() > 1))
      allowed.confirm_in_model = false;
  }
  const std::shared_ptr<Measurer> measurer = start_measurer(control.stop_token());
  TuneProgress progress =
      tilesmith::tune(programs, store, *measurer, allowed, control, telling_restarts(listener, *measurer));
  if (outlook != nullptr) {
    *outlook = tuning_outlook(progress, store, platform_of(measurer->target()),
                              time_room(programs, progress, store, *measurer, control.stop_token()));
  }
  return progress;
}

std::vector<WorkerStatus> Session::workers() const {
  const std::scoped_lock lock(mutex_);
  return measurer_ != nullptr ? measurer_->workers() : std::vector<WorkerStatus>();
}

std::optional<RememberedSizes> Session::remembered_sizes(const std::filesystem::path& model) const {
  return reader_.remembered_sizes(file_identity(model));
}

void Session::remember_sizes(const std::filesystem::path& model, const RememberedSizes& sizes) const {
  writable_store().remember_sizes(file_identity(model), sizes);
}

std::vector<std::string> Session::runner_commands() const {
  std::vector<std::string> commands = settings_.runners;
  if (settings_.slurm_tasks > 0) {
    const std::vector<std::string> slurm = slurm_runners(settings_.slurm_tasks, settings_.srun_options);
    commands.insert(commands.end(), slurm.begin(), slurm.end());
  }
  return commands;
}

std::shared_ptr<Measurer> Session::start_measurer(std::stop_token stop) const {
  PoolOptions options;
  options.runners = runner_commands();
  if (!settings_.target.empty()) options.target = parse_target(settings_.target);
  options.threads = settings_.threads;
  options.builders = settings_.builders;
  options.cache = compile_cache(settings_);
  if (settings_.build_seconds) options.build_deadline = milliseconds(*settings_.build_seconds);
  if (settings_.run_seconds) options.run_deadline = milliseconds(*settings_.run_seconds);
  options.memory_limit = settings_.worker_memory_bytes;

  const auto finish = [this](Measurer* measurer) {
    {
      const std::scoped_lock lock(mutex_);
      if (measurer_ == measurer) measurer_ = nullptr;
    }
    delete measurer;
  };
  std::shared_ptr<Measurer> measurer(start_workers(options, stop).release(), finish);
  const Target target = measurer->target();
  const std::scoped_lock lock(mutex_);
  if (!target_) target_ = target;
  counts_ = measurer->cpu_counts();
  measurer_ = measurer.get();
  return measurer;
}

BuildOptions Session::build_options(std::stop_token stop, ProgressFunction progress) const {
  const std::vector<std::string> runners = runner_commands();
  BuildOptions options;
  options.target = target(stop);
  options.cache = compile_cache(settings_);
  options.runner = runners.empty() ? "" : runners.front();
  options.stop = stop;
  options.progress = std::move(progress);
  return options;
}

}  // namespace tilesmith
