#include "tune/scheduler.h"

#include <algorithm>
#include <tuple>

namespace tilesmith {
namespace {

constexpr size_t kWindow = 3;
constexpr double kRecentShare = 0.2;
constexpr double kSimilarSlack = 2;

std::vector<double> best_rates(std::span<const ScheduledTask> tasks) {
  std::vector<double> rates;
  for (const ScheduledTask& task : tasks) {
    rates.resize(std::max<size_t>(rates.size(), task.family + 1));
    if (task.best_ms > 0) rates[task.family] = std::max(rates[task.family], task.flops / task.best_ms);
  }
  return rates;
}

}  // namespace

void ScheduledTask::finish_round(double new_best_ms) {
  earlier_ms.push_back(best_ms);
  if (earlier_ms.size() > kWindow) earlier_ms.pop_front();
  best_ms = new_best_ms;
  ++rounds;
}

double expected_gain_ms(const ScheduledTask& task, double similar_rate) {
  const double gained = task.earlier_ms.empty() ? 0 : std::max(0.0, task.earlier_ms.front() - task.best_ms);
  const double recent = gained / static_cast<double>(std::max<size_t>(task.earlier_ms.size(), 1));
  const auto rounds = static_cast<double>(std::max<int64_t>(task.rounds, 1));
  // Only the time above the roofline can be won. With best / rounds here, the bound below would hold back the tasks
  // that have had few rounds and no others, though it is a task's first rounds that gain the most.
  const double room = std::max(0.0, task.best_ms - task.floor_ms);
  double hoped = room / rounds;
  // A task that stays far behind its family is not like them after all, and would otherwise take every round.
  const bool stalled = task.earlier_ms.size() == kWindow && gained < 0.1 * task.best_ms;
  if (similar_rate > 0 && !stalled) hoped = std::max(hoped, task.best_ms - kSimilarSlack * task.flops / similar_rate);
  return kRecentShare * recent + (1 - kRecentShare) * std::min(hoped, room);
}

std::optional<size_t> next_task(std::span<const ScheduledTask> tasks, TaskPolicy policy, const Objective& objective) {
  const std::vector<double> rates = best_rates(tasks);
  std::vector<double> times;
  for (const ScheduledTask& task : tasks) times.push_back(task.best_ms);
  const double now = objective ? objective(times) : 0;
  const auto worth = [&](size_t i, double gain_ms) {
    if (!objective) return tasks[i].weight * gain_ms;
    times[i] -= gain_ms;
    const double then = objective(times);
    times[i] = tasks[i].best_ms;
    return now - then;
  };

  std::optional<size_t> chosen;
  std::tuple<bool, double, int64_t> highest;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const ScheduledTask& task = tasks[i];
    if (!task.active) continue;
    const bool first = task.rounds == 0;
    const double gain_ms = first ? task.best_ms / 2 : expected_gain_ms(task, rates[task.family]);
    const std::tuple priority{first, first || policy == TaskPolicy::Gradient ? worth(i, gain_ms) : 0, -task.rounds};
    if (chosen && priority <= highest) continue;
    chosen = i;
    highest = priority;
  }
  return chosen;
}

}  // namespace tilesmith
