#include "measure/worker_pool.h"

#include <algorithm>
#include <set>

#include "deploy/staging.h"
#include "measure/trial_jobs.h"
#include "runner/statistics.h"
#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

using Status = Measurement::Status;

constexpr int64_t kRoundsAlone = 9;
constexpr int64_t kRoundsForWinner = 15;
constexpr size_t kIncumbentSamples = 63;
constexpr double kSlowestRatio = 50;  // what a deadline allows a candidate over the incumbent

bool can_run(const Target& machine, const Target& code) {
  return machine.isa == code.isa || (machine.isa == Isa::Avx512 && code.isa == Isa::Avx2);
}

// Times from unlike CPUs, or from threads that crowd fewer cores, cannot be ranked together.
std::optional<Refusal> unlike(const Target& runner, const Target& first, int threads) {
  if (runner.name() != first.name()) return refuse("is a {}, but tuning is on a {}", runner.name(), first.name());
  if (runner.l2_bytes != first.l2_bytes || runner.l3_bytes != first.l3_bytes) {
    return refuse("has other caches than the first runner");
  }
  if (const int needed = std::min(threads, first.threads); runner.threads < needed) {
    return refuse("has too few cores: {} for {} threads", runner.threads, threads);
  }
  return std::nullopt;
}

std::vector<double> thinned(const std::vector<double>& samples, size_t count) {
  if (samples.size() <= count) return samples;
  std::vector<double> kept;
  for (size_t position = 0; position < count; ++position) kept.push_back(samples[position * samples.size() / count]);
  return kept;
}

class WorkerPool : public Measurer {
 public:
  WorkerPool(const PoolOptions& options, const std::stop_token& stop) : workshop_(options) {
    const message::Greeting greeting = workshop_.runners.await_first(stop);
    const Target& first = greeting.target;
    counts_ = greeting.counts;
    Target& target = workshop_.target = options.target.value_or(first);
    target.threads = options.threads > 0 ? options.threads : first.threads;
    if (!can_run(first, target)) {
      fail("code for {} cannot run on {}; give a --runner that can run it", target.name(), first.name());
    }
    workshop_.runners.open([first, threads = target.threads](const message::Greeting& runner) {
      return unlike(runner.target, first, threads);
    });
    workshop_.builders.open([](const message::Greeting&) { return std::nullopt; });
  }

  Target target() const override { return workshop_.target; }
  CpuCounts cpu_counts() const override { return counts_; }
  int runner_count() const override { return std::max(workshop_.runners.size(), 1); }

  std::vector<WorkerStatus> workers() const override {
    std::vector<WorkerStatus> all = workshop_.builders.statuses();
    std::ranges::copy(workshop_.runners.statuses(), std::back_inserter(all));
    return all;
  }

  BatchResult measure(const Batch& batch, std::stop_token stop) override;
  std::vector<Measurement> compare(const Subject& subject, const std::vector<Steps>& schedules, int rounds,
                                   std::stop_token stop) override;
  std::vector<ModelTiming> time_models(const Program& program, const std::vector<std::vector<Steps>>& variants,
                                       double seconds, std::stop_token stop,
                                       const std::vector<RivalTurn>& rivals) override;

  std::vector<std::vector<ModelTiming>> time_models_at(const Program& program,
                                                       const std::vector<std::vector<Steps>>& variants,
                                                       const std::vector<SizeValues>& sizes, double seconds,
                                                       std::stop_token stop, const RivalsAt& rivals) override;
  Ceilings ceilings(std::stop_token stop) override;

 private:
  Workshop workshop_;
  CpuCounts counts_;
};

// Alone first, so that a crash is laid at the right schedule's door.
Measurement time_alone(TrialJobs& jobs, size_t schedule, int64_t rounds) {
  const Measurement built = jobs.await_build(schedule);
  if (!built.ok()) return built;
  return jobs.await_timing(jobs.start_timing({schedule}, {rounds, true, true, jobs.allowance_seconds()}), 0, built);
}

BatchResult WorkerPool::measure(const Batch& batch, std::stop_token stop) {
  std::vector<const Steps*> schedules{&batch.incumbent};
  for (const Steps& steps : batch.candidates) schedules.push_back(&steps);
  TrialJobs jobs(workshop_, batch.subject, schedules, 1, stop);
  BatchResult result{time_alone(jobs, 0, batch.candidates.empty() ? kRoundsAlone : 2),
                     std::vector<Measurement>(batch.candidates.size())};
  if (!result.incumbent.ok()) return result;

  std::set<std::string> codes;
  std::vector<std::pair<size_t, TrialJobs::Timing>> timings;
  const TrialJobs::Rounds rounds{kRoundsForWinner, true, false, kSlowestRatio * result.incumbent.seconds};
  for (size_t position = 0; position < batch.candidates.size(); ++position) {
    Measurement& built = result.candidates[position] = jobs.await_build(position + 1);
    if (!built.ok()) continue;
    if (batch.timed_code.contains(built.code) || !codes.insert(built.code).second) {
      built.status = Status::Duplicate;
    } else {
      timings.emplace_back(position, jobs.start_timing({0, position + 1}, rounds));
    }
  }
  std::vector<double> beside;
  for (const auto& [position, timing] : timings) {
    Measurement& candidate = result.candidates[position];
    candidate = jobs.await_timing(timing, 1, candidate);
    if (candidate.ok()) std::ranges::copy(timing.result->kernels.front().samples, std::back_inserter(beside));
  }
  if (beside.size() >= result.incumbent.samples.size()) {
    result.incumbent.samples = thinned(beside, kIncumbentSamples);
    result.incumbent.seconds = median(result.incumbent.samples);
  }
  return result;
}

std::vector<Measurement> WorkerPool::compare(const Subject& subject, const std::vector<Steps>& schedules, int rounds,
                                             std::stop_token stop) {
  std::vector<const Steps*> pointers;
  for (const Steps& steps : schedules) pointers.push_back(&steps);
  TrialJobs jobs(workshop_, subject, pointers, schedules.size(), stop);
  std::vector<Measurement> results;
  std::vector<size_t> working;
  double round_seconds = 0;
  for (size_t position = 0; position < schedules.size(); ++position) {
    if (!results.emplace_back(time_alone(jobs, position, 1)).ok()) continue;
    working.push_back(position);
    round_seconds += results.back().seconds + 1e-3;
  }
  if (working.empty()) return results;
  const double allowance = jobs.allowance_seconds() + 10 * rounds * round_seconds;
  const bool bare = working.back() + 1 == schedules.size();
  const TrialJobs::Timing timing = jobs.start_timing(working, {std::max(rounds, 1), false, true, allowance, bare});
  for (size_t kernel = 0; kernel < working.size(); ++kernel) {
    results[working[kernel]] = jobs.await_timing(timing, kernel, results[working[kernel]]);
  }
  return results;
}

std::vector<ModelTiming> WorkerPool::time_models(const Program& program,
                                                 const std::vector<std::vector<Steps>>& variants, double seconds,
                                                 std::stop_token stop, const std::vector<RivalTurn>& rivals) {
  return time_models_at(program, variants, {usual_sizes(program)}, seconds, stop, [&](size_t) { return rivals; })
      .front();
}

std::vector<std::vector<ModelTiming>> WorkerPool::time_models_at(const Program& program,
                                                                 const std::vector<std::vector<Steps>>& variants,
                                                                 const std::vector<SizeValues>& sizes, double seconds,
                                                                 std::stop_token stop, const RivalsAt& rivals) {
  const BuildOptions options{.target = workshop_.target, .cache = workshop_.options.cache, .stop = stop};
  std::vector<Descriptor> weights;
  std::vector<BuiltLibrary> libraries;
  for (const std::vector<Steps>& schedules : variants) {
    libraries.push_back(
        build_library(program, schedules, "model", weights.emplace_back(nameless_file()).path(), options));
  }
  std::vector<std::vector<ModelTiming>> timings;
  const auto work = [&](Worker& runner, Holdings&) {
    runner.retire(stop);  // makes room, as it does afterwards
    std::vector<std::unique_ptr<LoadedModel>> owned;
    std::vector<LoadedModel*> models;
    for (int variant = 0; variant < std::ssize(libraries); ++variant) {
      owned.push_back(std::make_unique<LoadedModel>(program, libraries[variant], weights[variant].path(), options,
                                                    &runner, variant));
      models.push_back(owned.back().get());
    }
    timings.clear();  // a job whose runner is lost starts again
    for (const SizeValues& values : sizes) {
      for (LoadedModel* model : models) model->set_sizes(values);
      timings.push_back(time_alternately(models, seconds, rivals ? rivals(timings.size()) : std::vector<RivalTurn>()));
    }
    runner.retire(stop);
  };
  const JobScope scope(workshop_, stop);
  workshop_.runners.submit({program.name, work, true, scope.stop()}).get();
  return timings;
}

Ceilings WorkerPool::ceilings(std::stop_token stop) {
  Ceilings result;
  const auto work = [&](Worker& runner, Holdings&) { result = measure_ceilings(workshop_.target, runner, stop); };
  const JobScope scope(workshop_, stop);
  workshop_.runners.submit({"the machine's ceilings", work, true, scope.stop()}).get();
  return result;
}

}  // namespace

std::unique_ptr<Measurer> start_workers(const PoolOptions& options, std::stop_token stop) {
  return std::make_unique<WorkerPool>(options, stop);
}

}  // namespace tilesmith
