#include "inspect/profile.h"

#include <algorithm>

#include "base/cancel.h"
#include "inspect/units.h"
#include "measure/measurer.h"
#include "search/space.h"

namespace tilesmith {
namespace {

constexpr int kRoundsAlone = 7;

std::vector<double> in_ms(std::vector<double> seconds) {
  for (double& value : seconds) value *= 1e3;
  return seconds;
}

KernelProfile kernel_of(const Task& task, const Selection& selection, const Target& target, bool cold_weights) {
  KernelProfile kernel{task.key, task.name, task.weight, task.dag.flops()};
  for (const TensorId argument : task.dag.arguments()) {
    const Tensor& tensor = task.dag.tensor(argument);
    const int64_t bytes = std::min(tensor.span_bytes(), element_count(tensor.shape) * byte_size(tensor.dtype));
    kernel.bytes += bytes;
    if (cold_weights && tensor.role == Role::Constant) kernel.memory_bytes += bytes;
  }
  kernel.memory_bytes = std::max(kernel.memory_bytes, kernel.bytes - target.l3_bytes);
  kernel.source = selection.source;
  return kernel;
}

double ms_alone(const Subject& subject, const Steps& steps, Measurer& measurer, const std::stop_token& stop) {
  const Measurement alone = measurer.compare(subject, {steps}, kRoundsAlone, stop).front();
  throw_if_stopped(stop);
  if (!alone.ok()) fail("{} could not be timed: {}", subject.task.name, alone.reason);
  return alone.seconds * 1e3;
}

}  // namespace

std::vector<Steps> default_schedules(const Program& program, const Target& target, bool winograd) {
  std::vector<Steps> schedules;
  for (const Task& task : program.tasks)
    schedules.push_back(Space(task.dag, target, {}, winograd).default_candidate().steps);
  return schedules;
}

std::vector<Steps> selected_steps(const std::vector<Selection>& selections) {
  std::vector<Steps> schedules;
  for (const Selection& selection : selections) schedules.push_back(selection.steps);
  return schedules;
}

Profile profile_program(const Program& program, const std::vector<Selection>& selections, Measurer& measurer,
                        double seconds, std::stop_token stop, bool winograd) {
  const std::vector<Steps> defaults = default_schedules(program, measurer.target(), winograd);
  const std::vector<Steps> chosen = selected_steps(selections);
  std::vector<std::vector<Steps>> variants{defaults};
  if (chosen != defaults) variants.push_back(chosen);
  const std::vector<ModelTiming> timings = measurer.time_models(program, variants, seconds, stop);

  Profile profile;
  profile.default_ms = timings.front().seconds * 1e3;
  profile.tuned_ms = timings.back().seconds * 1e3;
  profile.default_samples_ms = in_ms(timings.front().samples);
  profile.tuned_samples_ms = in_ms(timings.back().samples);
  profile.call_ms = in_ms(timings.back().call_seconds);

  const bool cold_weights = weights_are_cold(program, measurer.target());
  double timed_then = 0;
  double timed_now = 0;
  for (size_t task = 0; task < program.tasks.size(); ++task) {
    KernelProfile& kernel =
        profile.kernels.emplace_back(kernel_of(program.tasks[task], selections[task], measurer.target(), cold_weights));
    kernel.alone_ms = ms_alone({program.tasks[task], defaults[task], cold_weights}, chosen[task], measurer, stop);
    const auto weight = static_cast<double>(kernel.weight);
    profile.estimated_ms += weight * kernel.alone_ms;
    if (selections[task].missed()) continue;
    timed_then += weight * selections[task].ms;
    timed_now += weight * kernel.alone_ms;
  }
  if (timed_then > 0) profile.drift = timed_now / timed_then;

  for (size_t call = 0; call < program.calls.size(); ++call) {
    KernelProfile& kernel = profile.kernels[program.calls[call].task.index()];
    kernel.default_ms += timings.front().call_seconds.at(call) * 1e3 / static_cast<double>(kernel.weight);
    kernel.tuned_ms += profile.call_ms.at(call) / static_cast<double>(kernel.weight);
  }
  return profile;
}

double roofline_gflops(const Ceilings& ceilings, double intensity) {
  return std::min(ceilings.flops_per_second, intensity * ceilings.memory_bytes_per_second) / 1e9;
}

double roofline_gflops(const Ceilings& ceilings, const KernelProfile& kernel) {
  const double seconds = std::max({kernel.flops / ceilings.flops_per_second,
                                   static_cast<double>(kernel.bytes) / ceilings.cache_bytes_per_second,
                                   static_cast<double>(kernel.memory_bytes) / ceilings.memory_bytes_per_second});
  return gflops_per_second(kernel.flops, seconds * 1e3);
}

}  // namespace tilesmith
