#include "tune/scheduler.h"

#include <gmock/gmock.h>

namespace tilesmith {
namespace {

using ::testing::ElementsAre;

// The order in which tasks are picked while none improves.
std::vector<size_t> picks(std::vector<ScheduledTask> tasks, int count, TaskPolicy policy = TaskPolicy::Gradient,
                          const Objective& objective = {}) {
  std::vector<size_t> order;
  for (int i = 0; i < count; ++i) {
    order.push_back(next_task(tasks, policy, objective).value());
    tasks[order.back()].finish_round(tasks[order.back()].best_ms);
  }
  return order;
}

TEST(Scheduler, GivesOneRoundEachAndThenFollowsWeightTimesLatency) {
  const std::vector<ScheduledTask> tasks{{.weight = 1, .best_ms = 2}, {.weight = 7, .best_ms = 1}};
  EXPECT_THAT(picks(tasks, 6), ElementsAre(1, 0, 1, 1, 1, 0));
  EXPECT_THAT(picks(tasks, 6, TaskPolicy::RoundRobin), ElementsAre(1, 0, 0, 1, 0, 1));
}

TEST(Scheduler, TheGainMixesRecentProgressWithHope) {
  ScheduledTask task{.flops = 100, .best_ms = 20};
  for (const double ms : {19, 16, 12, 10}) task.finish_round(ms);
  const double recent = (19 - 10) / 3.0;
  EXPECT_DOUBLE_EQ(expected_gain_ms(task, 0), 0.2 * recent + 0.8 * 10 / 4);
  EXPECT_DOUBLE_EQ(expected_gain_ms(task, 30), 0.2 * recent + 0.8 * (10 - 2 * 100 / 30.0));
  task.floor_ms = 9;
  EXPECT_DOUBLE_EQ(expected_gain_ms(task, 0), 0.2 * recent + 0.8 * 1 / 4);
  EXPECT_DOUBLE_EQ(expected_gain_ms(task, 50), 0.2 * recent + 0.8 * 1);
}

TEST(Scheduler, ATaskAtTheRooflineGetsNoMoreRounds) {
  EXPECT_THAT(picks({{.best_ms = 100, .floor_ms = 100}, {.best_ms = 1}}, 5), ElementsAre(0, 1, 1, 1, 1));
}

TEST(Scheduler, TasksNearTheRooflineShareRoundsByWeight) {
  const std::vector<size_t> order =
      picks({{.weight = 5, .best_ms = 1, .floor_ms = 0.95}, {.weight = 3, .best_ms = 1, .floor_ms = 0.95}}, 16);
  EXPECT_EQ(std::ranges::count(order, 1), 6);
}

TEST(Scheduler, ATaskNearTheRooflineDoesNotWaitLongForItsSecondRound) {
  EXPECT_THAT(picks({{.best_ms = 2, .floor_ms = 0.8}, {.best_ms = 1, .floor_ms = 0.55}}, 6),
              ElementsAre(0, 1, 0, 0, 1, 0));
}

TEST(Scheduler, ATaskThatCannotCatchUpWithItsFamilyDoesNotTakeEveryRound) {
  const std::vector<size_t> order = picks({{.flops = 1, .best_ms = 1}, {.flops = 1000, .best_ms = 1}}, 20);
  EXPECT_EQ(std::ranges::count(order, 1), 10);
}

TEST(Scheduler, FollowsACustomObjective) {
  const Objective first_only = [](std::span<const double> ms) { return ms[0]; };
  EXPECT_THAT(picks({{.best_ms = 1}, {.weight = 50, .best_ms = 9}}, 4, TaskPolicy::Gradient, first_only),
              ElementsAre(0, 1, 0, 0));
}

TEST(Scheduler, SkipsTasksThatAreNotActive) {
  const std::vector<ScheduledTask> tasks{{.active = false, .best_ms = 1}};
  EXPECT_FALSE(next_task(tasks, TaskPolicy::Gradient, {}));
}

}  // namespace
}  // namespace tilesmith
