// One budget for the weights that algorithms add, over a whole model.
#include "tune/weight_budget.h"

#include <random>

#include <algorithm>
#include "compute/dag_json.h"
#include "schedule/winograd.h"
#include "search/space.h"
#include "tune/fixture.h"

namespace tilesmith::testing {
namespace {

constexpr int64_t kMiB = 1 << 20;

// The same work in each layer, so the first saves the most for each byte.
Program three_layers() {
  return program_of({{"conv2d(1,112,112,32,32,3,pad=1,const=W)", 2},
                     {"conv2d(1,56,56,64,64,3,pad=1,const=W)", 2},
                     {"conv2d(1,28,28,128,128,3,pad=1,const=W)", 2}});
}

std::vector<bool> with_weights_ahead(int64_t budget) {
  Program program = three_layers();
  share_weight_budget(program, budget);
  std::vector<bool> found;
  for (const Task& task : program.tasks) {
    const Candidate standard = Space(task.dag, parse_target("haswell")).default_candidate();
    found.push_back(uses_winograd(standard.steps) && standard.state.in_each_run.empty());
  }
  return found;
}

TEST(WeightBudget, GoesWhereItSavesTheMostForEachByte) {
  EXPECT_THAT(with_weights_ahead(0), ::testing::ElementsAre(false, false, false));
  EXPECT_THAT(with_weights_ahead(kMiB / 2), ::testing::ElementsAre(true, false, false));
  EXPECT_THAT(with_weights_ahead(2 * kMiB), ::testing::ElementsAre(true, true, false));
  EXPECT_THAT(with_weights_ahead(16 * kMiB), ::testing::ElementsAre(true, true, true));
}

TEST(WeightBudget, HoldsWhateverTheSearchChooses) {
  for (const int64_t budget : {kMiB / 2, 3 * kMiB}) {
    Program program = three_layers();
    share_weight_budget(program, budget);
    std::mt19937_64 random(1);
    int64_t added = 0;
    for (const Task& task : program.tasks) {
      const Space space(task.dag, parse_target("skylake-avx512"));
      int64_t largest = 0;
      for (int sample = 0; sample < 12; ++sample) {
        const State state = space.sample(random)->state;
        for (const Nest& nest : state.nests) {
          for (const step::Pack& pack : nest.packs) {
            const Tensor& tensor = state.dag.tensor(pack.tensor);
            if (state.is_constant(pack.tensor)) largest = std::max(largest, element_count(tensor.shape) * 4);
          }
        }
      }
      const auto weights = std::ranges::find(task.dag.tensors, Role::Constant, &Tensor::role);
      added += task.weight * (largest - weights->span_bytes());
    }
    EXPECT_GT(added, budget / 2);
    EXPECT_LE(added, budget);
  }
}

TEST(WeightBudget, ChangesNoKey) {
  Program program = three_layers();
  share_weight_budget(program, 0);
  for (const Task& task : program.tasks) EXPECT_EQ(structural_key(task.dag), task.key);
}

TEST(WeightBudget, IsASmallerShareOfALargerModel) {
  EXPECT_EQ(usual_weight_budget(20 * kMiB, 0), 18 * kMiB);
  EXPECT_EQ(usual_weight_budget(150 * kMiB, 0), 64 * kMiB);
  EXPECT_DOUBLE_EQ(usual_weight_budget(900 * kMiB, 0), 260 * kMiB);
}

TEST(WeightBudget, LeavesRoomForLargeTensors) {
  EXPECT_EQ(usual_weight_budget(20 * kMiB, 20 * kMiB), 18 * kMiB);
  EXPECT_EQ(usual_weight_budget(20 * kMiB, 40 * kMiB), 4 * kMiB);
  EXPECT_EQ(usual_weight_budget(20 * kMiB, 80 * kMiB), 0);
  EXPECT_DOUBLE_EQ(usual_weight_budget(900 * kMiB, 80 * kMiB), 180 * kMiB);
}

}  // namespace
}  // namespace tilesmith::testing
