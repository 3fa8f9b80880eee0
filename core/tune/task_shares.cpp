#include "tune/task_shares.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace tilesmith {
namespace {

constexpr double kFlopsPerByte = 4;  // that take a core about as long
constexpr double kNegligibleShare = 0.02;
constexpr double kAmpleSeconds = 1.5;  // for each task, so that the defaults take the lesser part
constexpr double kAmpleTrials = 2;

double effort_of(const Dag& dag) {
  int64_t points = 1;  // a lookup touches no more of its table
  for (const Stage& stage : dag.stages) points = std::max(points, stage.spatial_size() * stage.reduction_size());
  double effort = std::max(dag.flops(), 1.0);
  for (const TensorId argument : dag.arguments()) {
    const Tensor& tensor = dag.tensor(argument);
    const int64_t elements =
        std::min({points, element_count(tensor.shape), element_span(tensor.shape, tensor.strides)});
    effort += kFlopsPerByte * static_cast<double>(elements * byte_size(tensor.dtype));
  }
  return effort;
}

bool is_ample(const TuneOptions& options, size_t tasks) {
  const auto count = static_cast<double>(tasks);
  return (!options.seconds || *options.seconds >= kAmpleSeconds * count) &&
         (!options.trials || static_cast<double>(*options.trials) >= kAmpleTrials * count);
}

}  // namespace

void merge_tasks(std::vector<Task>& tasks, const Program& program) {
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < tasks.size(); ++i) positions.emplace(tasks[i].key, i);
  for (const Task& task : program.tasks) {
    if (const auto [found, is_new] = positions.emplace(task.key, tasks.size()); is_new) {
      tasks.push_back(task);
    } else {
      Task& merged = tasks[found->second];
      const double runs = merged.runs() + task.runs();
      merged.weight += task.weight;
      merged.dag.needs_exact_sums |= task.dag.needs_exact_sums;
      if (merged.weight > 0) merged.share = runs / static_cast<double>(merged.weight);
    }
  }
}

std::vector<double> runs_in(const Program& sized, const Program& whole) {
  std::vector<double> runs;
  for (size_t i = 0; i < sized.tasks.size(); ++i) {
    const Task& called = sized.tasks[i];
    runs.push_back(static_cast<double>(called.weight) * (effort_of(called.dag) / effort_of(whole.tasks[i].dag)));
  }
  return runs;
}

std::vector<bool> negligible_among(std::span<const double> total_ms, const TuneOptions& options) {
  std::vector<bool> negligible(total_ms.size());
  if (is_ample(options, total_ms.size())) return negligible;
  std::vector<size_t> least_first(total_ms.size());
  std::iota(least_first.begin(), least_first.end(), 0);
  std::ranges::stable_sort(least_first, {}, [&](size_t i) { return total_ms[i]; });
  double allowance_ms = kNegligibleShare * std::reduce(total_ms.begin(), total_ms.end());
  for (const size_t i : least_first) {
    allowance_ms -= total_ms[i];
    negligible[i] = allowance_ms > 0;
  }
  return negligible;
}

}  // namespace tilesmith
