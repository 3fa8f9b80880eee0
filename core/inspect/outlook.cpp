#include "inspect/outlook.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/cancel.h"
#include "inspect/roofline.h"
#include "measure/measurer.h"
#include "runner/statistics.h"
#include "search/space.h"
#include "tune/budget.h"
#include "tune/selection.h"

namespace tilesmith {
namespace {

constexpr double kGainWorthHaving = 0.015;  // for as much tuning again
constexpr double kLittleRoom = 0.05;        // no kernel reaches a bare loop
constexpr int64_t kFewTrials = 64;          // of a task: with fewer, a lull in its search means little
constexpr double kMuchUnsearched = 0.2;
constexpr double kRunsForLimits = 12;  // of a kernel, about

double total_ms(const TaskProgress& task) { return task.runs() * task.standing.best_ms; }

std::vector<TaskProgress> searched_tasks(const TuneProgress& progress) {
  std::vector<TaskProgress> tasks = progress.tasks;
  std::erase_if(tasks, [](const TaskProgress& task) { return task.state == TaskState::Skipped; });
  std::ranges::stable_sort(tasks, std::greater(), total_ms);
  return tasks;
}

std::optional<Roofline> roofline_of(std::span<const Program> programs, const TaskProgress& progress, const Store& store,
                                    Measurer& measurer, const std::stop_token& stop) {
  for (const Program& program : programs) {
    const auto task = std::ranges::find(program.tasks, progress.key, &Task::key);
    const std::optional<Trial> best = store.trial(progress.standing.best);
    if (task == program.tasks.end() || !best) continue;
    const Target target = measurer.target();
    const Subject subject{*task, Space(task->dag, target).default_candidate().steps, weights_are_cold(program, target)};
    return time_roofline(subject, steps_of(*best), measurer, stop);
  }
  return std::nullopt;
}

// A task's trials are corrected together, so their times compare whenever they were taken.
void set_recent_gain(Outlook& outlook, const std::vector<TaskProgress>& tasks, const Store& store,
                     const Platform& platform) {
  std::vector<std::vector<TrialRow>> rows;
  std::vector<TrialId> ids;
  for (const TaskProgress& task : tasks) {
    for (const TrialRow& row : rows.emplace_back(store.trial_rows({.task = task.key, .platform = platform}))) {
      ids.push_back(row.id);
    }
  }
  if (ids.empty()) return;
  std::ranges::sort(ids);
  outlook.trials = std::ssize(ids);
  outlook.recent_trials = outlook.trials - outlook.trials / 2;
  double before = 0;
  double now = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    double best_then = 0;
    for (const TrialRow& row : rows[i]) {
      const bool counts = best_then == 0 || (row.improved && row.id < ids[ids.size() / 2]);
      if (row.status == TrialStatus::Ok && counts) best_then = row.ms;
    }
    before += tasks[i].runs() * best_then;
    now += total_ms(tasks[i]);
  }
  if (before > now) outlook.recent_gain = 1 - now / before;
}

}  // namespace

std::optional<double> time_room(std::span<const Program> programs, const TuneProgress& progress, const Store& store,
                                Measurer& measurer, const std::stop_token& stop) {
  if (stop.stop_requested()) return std::nullopt;
  const double seconds = verdict_seconds(progress.seconds);
  double covered_ms = 0;
  double room_ms = 0;
  try {
    const Stopwatch spent;
    for (const TaskProgress& task : searched_tasks(progress)) {
      if (spent.seconds() + 1e-3 * kRunsForLimits * task.standing.best_ms > seconds) break;
      const std::optional<Roofline> roofline = roofline_of(programs, task, store, measurer, stop);
      if (!roofline || !roofline->known()) break;
      covered_ms += total_ms(task);
      room_ms += total_ms(task) * (1 - roofline->share());
    }
  } catch (const Cancelled&) {
    return std::nullopt;
  } catch (const UserError&) {
    return std::nullopt;  // the run itself went well, and its trials are kept
  }
  return covered_ms > 0 ? std::optional(room_ms / covered_ms) : std::nullopt;
}

Outlook tuning_outlook(const TuneProgress& progress, const Store& store, const Platform& platform,
                       std::optional<double> room) {
  const std::vector<TaskProgress> tasks = searched_tasks(progress);
  Outlook outlook{.room = room};
  set_recent_gain(outlook, tasks, store, platform);
  double all_ms = 0;
  double unsearched_ms = 0;
  bool any_left = false;
  bool all_timed = true;
  for (const TaskProgress& task : tasks) {
    const bool open = task.state != TaskState::Exhausted && task.state != TaskState::Failed;
    all_ms += total_ms(task);
    if (open && task.standing.trials < kFewTrials) unsearched_ms += total_ms(task);
    any_left |= open;
    all_timed &= !open || task.standing.best.valid();
  }
  const auto conclude = [&](bool worth_it, std::string reason) {
    outlook.worth_it = worth_it;
    outlook.reason = std::move(reason);
    return outlook;
  };
  if (!any_left) return conclude(false, "The search has nothing left to try.");
  if (!all_timed) return conclude(true, "Some tasks have not been timed yet.");
  const std::string room_text =
      room ? fmt::format(" About {:.0f}% of the time lies above the machine's limits.", 100 * *room) : "";
  if (room && *room < kLittleRoom) return conclude(false, "The kernels run at the machine's limits." + room_text);
  if (unsearched_ms > kMuchUnsearched * all_ms) {
    return conclude(true, fmt::format("Tasks that take {:.0f}% of the time have had fewer than {} trials each.{}",
                                      100 * unsearched_ms / all_ms, kFewTrials, room_text));
  }
  const bool gaining = outlook.recent_gain >= kGainWorthHaving;
  const std::string gain =
      outlook.recent_gain > 0 ? fmt::format("{}{:.1f}%", gaining ? "" : "only ", 100 * outlook.recent_gain) : "nothing";
  return conclude(gaining, fmt::format("The last {} of {} trials took {} off the estimate.{}", outlook.recent_trials,
                                       outlook.trials, gain, room_text));
}

std::string_view verdict_text(const Outlook& outlook) {
  return outlook.worth_it ? "More tuning is worth it." : "More tuning is not worth it.";
}

nlohmann::ordered_json to_json(const Outlook& outlook) {
  return {{"worth_it", outlook.worth_it},
          {"reason", outlook.reason},
          {"trials", outlook.trials},
          {"recent_trials", outlook.recent_trials},
          {"recent_gain", outlook.recent_gain},
          {"room", outlook.room ? nlohmann::ordered_json(*outlook.room) : nlohmann::ordered_json()}};
}

}  // namespace tilesmith
