#include "measure/trial_jobs.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "compute/dag_json.h"
#include "measure/task_setup.h"
#include "runner/service.h"
#include "runner/statistics.h"
#include "schedule/steps_json.h"
#include "target/limits.h"
#include "tasks/input_buffers.h"

namespace tilesmith {
namespace {

using Status = Measurement::Status;
using Cause = WorkerFault::Cause;

constexpr size_t kKeptLibraries = 1000;
constexpr int64_t kTaskBytesInRunner = int64_t{1} << 30;
// Slurm delays each large message by some 40 ms, so a library travels with those that are likely to follow it.
constexpr size_t kLibrariesAhead = 8;

double seconds_of(std::chrono::milliseconds duration) { return std::chrono::duration<double>(duration).count(); }

// A container may have all of a server's cores and little of its memory.
int default_builders() {
  constexpr int64_t kBytesForEach = int64_t{256} << 20;
  return static_cast<int>(std::clamp<int64_t>(usable_memory_bytes() / kBytesForEach, 1, host_target().threads));
}

std::vector<Crew::Member> builder_members(const PoolOptions& options) {
  std::vector<Crew::Member> members(options.builders > 0 ? options.builders : default_builders());
  for (size_t number = 0; number < members.size(); ++number) {
    members[number] = {fmt::format("builder {}", number + 1), {kBuilderProgram, options.builder, options.memory_limit}};
  }
  return members;
}

std::vector<Crew::Member> runner_members(const PoolOptions& options) {
  WorkerOptions worker{.memory_limit = options.memory_limit};
  if (options.connect_deadline) worker.connect_seconds = seconds_of(*options.connect_deadline);
  if (options.runners.empty()) return {{"runner", worker}};
  std::vector<Crew::Member> members;
  for (const std::string& command : options.runners) {
    worker.command = command;
    members.push_back({command, worker});
  }
  return members;
}

int64_t bytes_in_runner(const message::SetTask& setup) {
  int64_t bytes = 0;
  for (const message::TrialArgument& argument : setup.arguments) bytes += argument.bytes() * (argument.output ? 2 : 1);
  return bytes;
}

// The default schedule disagrees with the reference evaluator.
class WrongDefault : public UserError {
 public:
  using UserError::UserError;
};

Measurement failed(Measurement measurement, Status status, std::string reason) {
  measurement.status = status;
  measurement.reason = std::move(reason);
  return measurement;
}

}  // namespace

Workshop::Workshop(const PoolOptions& pool_options)
    : options(pool_options),
      builders(builder_members(options), WorkerStatus::Activity::Building, options.jobs_per_worker),
      runners(runner_members(options), WorkerStatus::Activity::Timing, options.jobs_per_worker) {}

JobScope::JobScope(Workshop& workshop, const std::stop_token& stop)
    : workshop_(workshop), on_stop_(stop, [this] { cancel(); }) {}

JobScope::~JobScope() {
  cancel();
  workshop_.builders.await_idle();
  workshop_.runners.await_idle();
}

void JobScope::cancel() {
  source_.request_stop();
  workshop_.builders.drop_stopped();
  workshop_.runners.drop_stopped();
}

TrialJobs::TrialJobs(Workshop& workshop, const Subject& subject, const std::vector<const Steps*>& schedules,
                     size_t essential, const std::stop_token& stop)
    : workshop_(workshop),
      subject_(subject),
      key_(structural_key(subject.task.dag)),
      dag_json_(dag_to_json(without_buffers(subject.task.dag))
                    .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)),
      builds_(schedules.size() + 1),
      scope_(workshop, stop) {
  ++workshop.calls;
  if (workshop.libraries.size() > kKeptLibraries) {
    std::vector<double> uses;
    for (const auto& entry : workshop.libraries) uses.push_back(static_cast<double>(entry.second.last_call));
    std::erase_if(workshop.libraries, [middle = median(uses)](const auto& entry) {
      return static_cast<double>(entry.second.last_call) <= middle;
    });
  }
  start_build(builds_.back(), subject.default_steps, true);
  for (size_t position = 0; position < schedules.size(); ++position) {
    if (*schedules[position] == subject.default_steps) {
      builds_[position] = builds_.back();
    } else {
      start_build(builds_[position], *schedules[position], position < essential);
    }
  }
  if (!workshop.setups.contains(key_)) workshop.setups[key_] = describe_task(subject.task);
  setup_ = &workshop.setups[key_];
  if (!workshop.runners.shares_cores_with(local_greeting({}))) return;
  for (const Build& build : builds_) {
    if (build.done.valid()) build.done.wait();
  }
}

void TrialJobs::start_build(Build& build, const Steps& steps, bool essential) {
  message::BuildTrial request{.steps = steps_text(steps), .target = workshop_.target};
  build.name = key_ + request.steps;
  if (const auto kept = workshop_.libraries.find(build.name); kept != workshop_.libraries.end()) {
    build.built = kept->second.built;
    return;
  }
  build.built = std::make_shared<Built>();
  const auto work = [this, request, built = build.built](Worker& builder, Holdings&) mutable {
    request.dag = dag_json_;
    const Stopwatch spent;
    built->library = builder.call(request, seconds_of(workshop_.options.build_deadline), scope_.stop());
    built->seconds = spent.seconds();
    built->ready = true;
  };
  build.done = workshop_.builders.submit({subject_.task.name, work, essential, scope_.stop()});
}

Measurement TrialJobs::await_build(size_t schedule) {
  Measurement own = outcome_of(builds_.at(schedule));
  if (!own.ok()) return own;
  const Measurement reference = outcome_of(builds_.back());
  return reference.ok() ? own : failed(own, reference.status, "the default schedule failed: " + reference.reason);
}

Measurement TrialJobs::outcome_of(const Build& build) {
  try {
    if (build.done.valid()) build.done.get();
  } catch (const Cancelled&) {
    return {};
  } catch (const WorkerFault& fault) {
    return failed({}, Status::BuildFailed, fault.what());
  }
  workshop_.libraries[build.name] = {workshop_.calls, build.built};
  return {.status = Status::Ok, .code = build.built->library.code, .build_seconds = build.built->seconds};
}

TrialJobs::Timing TrialJobs::start_timing(const std::vector<size_t>& schedules, const Rounds& rounds) {
  const auto result = std::make_shared<message::Timings>();
  const auto work = [this, schedules, rounds, result](Worker& runner, Holdings& holdings) {
    ensure_task(runner, holdings, rounds.essential);
    std::set<std::string> held = std::exchange(holdings.libraries, {});  // unknown, if the request fails
    message::TimeKernels request{
        key_,           shipment(schedules, held), {}, subject_.cold_weights, !subject_.task.ops.empty(), rounds.count,
        rounds.adaptive};
    if (rounds.bare)
      std::tie(request.bare, request.sampling_seconds) = std::tie(subject_.bare, subject_.sampling_seconds);
    for (const size_t schedule : schedules) request.codes.push_back(builds_[schedule].built->library.code);
    *result = runner.call(request, seconds_of(workshop_.options.run_deadline) + rounds.extra_seconds, scope_.stop());
    if (result->kernels.size() != schedules.size()) throw WorkerFault(Cause::Lost, "a runner's answer is incomplete");
    holdings.libraries = std::move(held);
  };
  return {workshop_.runners.submit({subject_.task.name, work, rounds.essential, scope_.stop()}), result};
}

double TrialJobs::allowance_seconds() const {
  return subject_.task.dag.flops() / 2e8 + static_cast<double>(bytes_in_runner(*setup_)) / 5e7;
}

void TrialJobs::ensure_task(Worker& runner, Holdings& holdings, bool essential) const {
  if (holdings.tasks.contains(key_)) return;
  const int64_t given = workshop_.options.memory_limit;
  const int64_t limit = given > 0 ? given : runner.last_greeting().memory_bytes / 2;
  holdings.task_bytes += bytes_in_runner(*setup_);
  if (holdings.task_bytes > (limit > 0 ? std::min(limit / 4, kTaskBytesInRunner) : kTaskBytesInRunner) &&
      !holdings.tasks.empty()) {
    runner.retire(scope_.stop());
    holdings = {.life = runner.restarts(), .task_bytes = bytes_in_runner(*setup_)};
  }
  message::SetTask request = *setup_;
  request.threads = workshop_.target.threads;
  request.reference = builds_.back().built->library;
  try {
    const double deadline = seconds_of(workshop_.options.run_deadline) + allowance_seconds();
    const std::string wrong = runner.call(request, deadline, scope_.stop()).wrong;
    if (!wrong.empty()) throw WrongDefault("the default schedule disagrees with the reference evaluator: " + wrong);
  } catch (const UserError& error) {
    // Once the default has passed on some runner, this is the fault of this runner and not of the candidate.
    if (essential) throw;
    throw WorkerFault(Cause::Lost, error.what());
  }
  holdings.tasks.insert(key_);
}

std::vector<message::TrialLibrary> TrialJobs::shipment(const std::vector<size_t>& schedules,
                                                       std::set<std::string>& held) const {
  const auto library = [&](size_t schedule) -> const auto& { return builds_[schedule].built->library; };
  if (std::ranges::all_of(schedules, [&](size_t one) { return held.contains(library(one).code); })) {
    return {};
  }
  std::vector<size_t> sent = schedules;
  const size_t ahead = std::min(kLibrariesAhead, builds_.size() / static_cast<size_t>(workshop_.runners.size()));
  for (size_t next = schedules.back() + 1; next + 1 < builds_.size() && next <= schedules.back() + ahead; ++next) {
    if (builds_[next].built->ready) sent.push_back(next);
  }
  held.clear();
  std::vector<message::TrialLibrary> libraries;
  for (const size_t schedule : sent) {
    if (held.insert(library(schedule).code).second) libraries.push_back(library(schedule));
  }
  return libraries;
}

Measurement TrialJobs::await_timing(const Timing& timing, size_t kernel, Measurement built) {
  try {
    timing.done.get();
  } catch (const Cancelled&) {
    return failed(built, Status::Cancelled, {});
  } catch (const WrongDefault& wrong) {
    return failed(built, Status::WrongAnswer, wrong.what());
  } catch (const WorkerFault& fault) {
    const bool hung = fault.cause() == Cause::TimedOut || fault.cause() == Cause::Silent;
    return failed(built, hung ? Status::TimedOut : Status::Crashed, fault.what());
  }
  const std::vector<message::KernelTimes>& kernels = timing.result->kernels;
  if (!kernels[kernel].wrong.empty()) return failed(built, Status::WrongAnswer, kernels[kernel].wrong);
  if (kernels[kernel].samples.empty()) {
    return failed(built, Status::WrongAnswer, "the schedule timed beside it failed: " + kernels.front().wrong);
  }
  built.samples = kernels[kernel].samples;
  built.seconds = median(built.samples);
  built.contention = timing.result->contention;
  const auto baseline = std::ranges::find_if(kernels, [](const auto& one) { return !one.samples.empty(); });
  built.reference = baseline->samples;
  if (kernel + 1 == kernels.size())
    std::tie(built.bare, built.phases) = std::tie(timing.result->bare, timing.result->phases);
  built.ratio = median(round_ratios(built.samples, baseline->samples));
  return built;
}

}  // namespace tilesmith
