#include "deploy/kernels.h"

#include <optional>
#include <utility>

#include "base/hash.h"
#include "codegen/compile.h"
#include "compute/dag_json.h"
#include "deploy/compile_cache.h"
#include "deploy/in_parallel.h"
#include "loops/lower.h"
#include "runner/wire.h"
#include "schedule/steps_json.h"

namespace tilesmith {
namespace {

ModelKernel build_kernel(const Task& task, const Steps& steps, const Target& target,
                         const std::optional<CompileCache>& cache) {
  ModelKernel kernel;
  kernel.symbol = "ts_kernel_" + digest(fmt::format("{} {} {} {}", structural_key(task.dag), steps_text(steps),
                                                    as_text(encode(target)), kCodegenRevision));
  kernel.loops = lower_steps(task.dag, steps, task.name);
  if (std::optional<Bytes> object = cache ? cache->find(kernel.symbol) : std::nullopt) {
    kernel.object = std::move(*object);
    kernel.cached = true;
  } else {
    ir::PhaseList prepare = std::exchange(kernel.loops.prepare, {});
    kernel.object = compile_kernel(kernel.loops, target, kernel.symbol);
    kernel.loops.prepare = std::move(prepare);
    if (cache) cache->store(kernel.symbol, kernel.object);
  }
  return kernel;
}

}  // namespace

ir::Kernel lower_steps(const Dag& dag, const Steps& steps, std::string_view task) {
  Result<ir::Kernel> kernel = lower(dag, steps);
  if (!kernel) fail("the schedule does not fit {}: {}", task, kernel.reason());
  return *std::move(kernel);
}

std::vector<ModelKernel> build_kernels(const Program& program, const std::vector<Steps>& schedules,
                                       const BuildOptions& options) {
  check(schedules.size() == program.tasks.size(), "each task has a schedule");
  std::optional<CompileCache> cache;
  if (options.cache) cache.emplace(*options.cache);
  std::vector<ModelKernel> kernels(schedules.size());
  in_parallel("compiling", kernels.size(), options, [&](size_t task) {
    kernels[task] = build_kernel(program.tasks[task], schedules[task], options.target, cache);
  });
  if (cache) cache->trim();
  return kernels;
}

}  // namespace tilesmith
