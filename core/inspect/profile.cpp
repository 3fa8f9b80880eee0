#include "inspect/profile.h"

#include <algorithm>
#include <tuple>

#include "deploy/size_survey.h"
#include "inspect/units.h"
#include "measure/disturbance.h"
#include "measure/measurer.h"
#include "search/space.h"
#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

constexpr size_t kMostParts = 4;  // into which the time is cut, however many sizes there are

std::vector<double> in_ms(std::vector<double> seconds) {
  for (double& value : seconds) value *= 1e3;
  return seconds;
}

KernelProfile kernel_of(const Task& task, const Selection& selection) {
  KernelProfile kernel{task.key, task.name, task.weight, task.dag.flops()};
  for (const TensorId argument : task.dag.arguments()) {
    const Tensor& tensor = task.dag.tensor(argument);
    kernel.bytes += std::min(tensor.span_bytes(), element_count(tensor.shape) * byte_size(tensor.dtype));
  }
  kernel.source = selection.source;
  kernel.status = status_of(selection);
  return kernel;
}

// The mean of a task's calls, in each turn.
std::vector<double> turns_ms(const Program& program, size_t task, const ModelTiming& timing) {
  std::vector<double> means(timing.turns.size());
  for (size_t call = 0; call < program.calls.size(); ++call) {
    if (program.calls[call].task.index() != task) continue;
    for (size_t turn = 0; turn < means.size(); ++turn) {
      means[turn] += timing.turns[turn].at(call) * 1e3 / static_cast<double>(program.tasks[task].weight);
    }
  }
  return means;
}

// `timings` has the default build, and then the chosen one if that is another.
StoredBenchmark record_of(const std::vector<ModelTiming>& timings, const std::vector<Steps>& chosen,
                          const Target& target) {
  return {.platform = platform_of(target),
          .schedules = schedules_digest(chosen),
          .default_ms = timings.size() > 1 ? in_ms(timings.front().turn_seconds) : std::vector<double>(),
          .chosen_ms = in_ms(timings.back().turn_seconds),
          .default_p50_ms = timings.front().seconds * 1e3,
          .p50_ms = timings.back().seconds * 1e3,
          .p99_ms = std::max(percentile(timings.back().samples, 0.99), timings.back().seconds) * 1e3,
          .busy = std::ranges::any_of(timings, was_busy),
          .created = unix_seconds()};
}

// The typical ones and `own`, with the least work first.
std::vector<SizeValues> timed_sizes(const Program& program, const SizeValues& own) {
  if (program.variables.empty()) return {own};
  std::vector<SizeValues> all = program.typical;
  if (std::ranges::count(all, own) > 0) return all;
  const auto is_more = [&](const SizeValues& other) { return flops_at(program, other) > flops_at(program, own); };
  all.insert(std::ranges::find_if(all, is_more), own);
  return all;
}

}  // namespace

double KernelProfile::roofline_gflops() const { return gflops_per_second(flops, roofline.limit_ms()); }

std::vector<Steps> default_schedules(const Program& program, const Target& target, bool winograd) {
  std::vector<Steps> schedules;
  for (const Task& task : program.tasks)
    schedules.push_back(Space(task.dag, target, {}, winograd).default_candidate().steps);
  return schedules;
}

Profile profile_program(const Program& program, const std::vector<Selection>& selections, Measurer& measurer,
                        double seconds, std::stop_token stop, bool winograd, const SizeValues& sizes,
                        const Contest& contest) {
  const std::vector<Steps> defaults = default_schedules(program, measurer.target(), winograd);
  const std::vector<Steps> chosen = selected_steps(selections);
  std::vector<std::vector<Steps>> variants{defaults};
  if (chosen != defaults) variants.push_back(chosen);
  const std::vector<SizeValues> all = timed_sizes(program, sizes);
  const std::vector<std::vector<ModelTiming>> by_size = measurer.time_models_at(
      program, variants, all, seconds / static_cast<double>(std::min(all.size(), kMostParts)), stop,
      [&](size_t position) { return contest.turns ? contest.turns(all[position]) : std::vector<RivalTurn>(); });

  std::vector<StoredBenchmark> records;
  for (size_t position = 0; position < all.size(); ++position) {
    StoredBenchmark& record = records.emplace_back(record_of(by_size[position], chosen, measurer.target()));
    record.sizes = named_sizes(program, all[position]);
    if (contest.results) record.peers = contest.results(all[position], by_size[position].back().outputs);
  }
  const auto own = static_cast<size_t>(std::ranges::find(all, sizes) - all.begin());
  const std::vector<ModelTiming>& timings = by_size[own];
  StoredBenchmark whole = records[own];
  if (!program.variables.empty()) whole.by_size = std::move(records);
  Profile profile{BenchmarkResult(std::move(whole))};
  profile.call_ms = in_ms(timings.back().call_seconds);

  const auto [sized, positions, task_sizes] = program_at(program, sizes);
  const bool cold_weights = weights_are_cold(program, measurer.target());
  double timed_then = 0;
  double timed_now = 0;
  for (size_t task = 0; task < program.tasks.size(); ++task) {
    if (sized.tasks[task].weight == 0) continue;
    KernelProfile& kernel = profile.kernels.emplace_back(kernel_of(sized.tasks[task], selections[task]));
    const std::vector<double> before = turns_ms(sized, task, timings.front());
    const std::vector<double> after = turns_ms(sized, task, timings.back());
    kernel.default_time = measured_time(before, profile.whole.time.when);
    kernel.time = measured_time(after, profile.whole.time.when);
    if (chosen[task] != defaults[task]) std::tie(kernel.default_turns_ms, kernel.turns_ms) = std::tie(before, after);
    const Task called = task_at(program.tasks[task], task_sizes[task]);
    kernel.roofline = time_roofline({called, defaults[task], cold_weights}, chosen[task], measurer, stop);
    kernel.alone_time = kernel.roofline.time;
    const auto weight = static_cast<double>(kernel.weight);
    add_to(profile.estimate, kernel.alone_time, weight);
    if (selections[task].missed() || called.key != kernel.key) continue;  // its trials were at other sizes
    timed_then += weight * selections[task].ms;
    timed_now += weight * kernel.alone_time.ms;
  }
  profile.estimate.basis = Time::Basis::Estimated;
  if (timed_then > 0) profile.drift = timed_now / timed_then;
  return profile;
}

}  // namespace tilesmith
