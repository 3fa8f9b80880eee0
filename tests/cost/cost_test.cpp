#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "cost/estimate.h"
#include "cost/model.h"
#include "search/space.h"
#include "tasks/registry.h"

namespace tilesmith {
namespace {

const Target kTarget{.cpu = "haswell", .threads = 2};
const StageId kStage(0);

// C[i,j] = sum(k) A[i,k] * B[k,j], with a register tile of `rows` x `columns`.
State tiled(const char* workload, int64_t rows, int64_t columns, bool parallel = false) {
  Steps steps{step::Tile{kStage, 0, {rows}}, step::Tile{kStage, 1, {columns}},
              step::Reorder{kStage, {{0, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 1}}},
              step::Mark{kStage, {0, 1}, LoopKind::Unrolled}, step::Mark{kStage, {1, 1}, LoopKind::Vector}};
  if (parallel) steps.push_back(step::Mark{kStage, {0, 0}, LoopKind::Parallel});
  return *apply_steps(WorkloadRegistry().find(workload).dag, steps);
}

TEST(Estimate, CountsATilesInstructions) {
  const StageCost cost = stage_costs(tiled("matmul(12,32,10)", 6, 16), kTarget, false).at(0);
  EXPECT_EQ(cost.flops, 2 * 12 * 32 * 10);
  EXPECT_EQ(cost.arithmetic, 12 * 4 * 10);
  EXPECT_EQ(cost.loads, 4 * 10 * (6 + 2));
  EXPECT_EQ(cost.stores, 12 * 4);
  EXPECT_EQ(cost.registers, 12 + 2 + 1);
  EXPECT_EQ(cost.block_trips, 10);
  EXPECT_EQ(cost.gathers, 0);
}

TEST(Estimate, SeesIdleLanesAndIdleThreads) {
  const StageCost cost = stage_costs(tiled("matmul(18,12,10)", 6, 16, true), kTarget, false).at(0);
  EXPECT_DOUBLE_EQ(cost.lane_use, 0.75);
  EXPECT_DOUBLE_EQ(cost.thread_use, 0.75);
}

TEST(Estimate, PrefersFullRegistersAndThreads) {
  const auto ms = [](int64_t rows, int64_t columns, bool parallel) {
    return analytic_ms(tiled("matmul(240,256,128)", rows, columns, parallel), kTarget);
  };
  EXPECT_LT(2 * ms(6, 16, false), ms(1, 8, false));
  EXPECT_LT(ms(6, 16, false), ms(6, 32, false));  // which spills
  EXPECT_LT(1.7 * ms(6, 16, true), ms(6, 16, false));
}

TEST(CostFeatures, AreFiniteForEveryWorkloadAndSchedule) {
  std::mt19937_64 random(1);
  const WorkloadRegistry registry;
  for (const NamedWorkload& named : registry.named()) {
    const Space space(registry.find(named.example).dag, kTarget);
    for (int i = 0; i < 30; ++i) {
      const Result<Candidate> candidate = i == 0 ? space.default_candidate() : space.sample(random);
      if (!candidate) continue;
      const Features features = features_of(candidate->state, kTarget, i % 2 == 0);
      EXPECT_GT(features.analytic_ms, 0) << named.name;
      for (const float value : features.values) ASSERT_TRUE(std::isfinite(value)) << named.name;
    }
  }
}

// The truth is that a schedule is faster by a tenth for each unit of feature 3, in tasks of any size.
TEST(LearnedModel, AppliesWhatItLearnedToAnUnseenTask) {
  std::mt19937 random(1);
  const auto schedule = [&](double ms, float level) {
    Features features{.analytic_ms = ms};
    for (size_t i = 0; i < 8; ++i) features.values[i] = static_cast<float>(random() % 5);
    features.values[3] = level;
    return features;
  };
  CostModel model;
  const Features standard = schedule(500, 0);
  const std::vector<Features> unseen{schedule(500, -2), schedule(500, 1), schedule(500, 3), schedule(900, 3)};
  EXPECT_EQ(model.predict(standard, unseen)[1], 0);
  EXPECT_LT(model.predict(standard, unseen)[3], 0);

  for (int task = 1; task <= 4; ++task) {
    const Features own_default = schedule(task, 0);
    for (int i = 0; i < 70; ++i) {
      const auto level = static_cast<float>(i % 7 - 3);
      model.add(std::to_string(task), own_default, schedule(task, level), std::exp(0.1 * level));
    }
  }
  model.train_if_stale();
  const std::vector<double> scores = model.predict(standard, unseen);
  EXPECT_NEAR(scores[0], -0.2, 0.03);
  EXPECT_NEAR(scores[1], 0.1, 0.03);
  EXPECT_NEAR(scores[2], 0.3, 0.03);
}

// The first task's default was timed in a slow moment, so all its other schedules look half as fast again. It is also
// the one that tried the low levels, though it is the high ones that are faster.
TEST(LearnedModel, IgnoresAnErrorThatAWholeTaskShares) {
  const auto schedule = [](int level) { return Features{.values = {static_cast<float>(level)}, .analytic_ms = 1}; };
  CostModel model;
  for (int i = 0; i < 200; ++i) {
    const int level = i % 4;
    model.add("low", schedule(0), schedule(level), 1.5 * std::exp(0.05 * level));
    model.add("high", schedule(0), schedule(level + 3), std::exp(0.05 * (level + 3)));
  }
  model.train();
  const std::vector<double> scores = model.predict(schedule(0), std::vector{schedule(0), schedule(2), schedule(6)});
  EXPECT_EQ(scores[0], 0);
  EXPECT_NEAR(scores[1], 0.1, 0.03);
  EXPECT_NEAR(scores[2], 0.3, 0.03);
}

TEST(LearnedModel, KeepsABoundedNumberOfExamples) {
  CostModel model;
  const Features features{.analytic_ms = 1};
  for (size_t i = 0; i < CostModel::kMaxExamples + 50; ++i) model.add(std::to_string(i % 3), features, features, 1);
  EXPECT_EQ(model.examples(), CostModel::kMaxExamples);
}

}  // namespace
}  // namespace tilesmith
