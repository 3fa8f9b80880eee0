// What the default schedules are like, and how a user's rule joins in.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "compiler/harness.h"
#include "loops/lower.h"
#include "schedule/text.h"
#include "search/space.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const Target kTwoCores{.isa = Isa::Avx2, .cpu = "haswell", .l3_bytes = 32 << 20, .threads = 2};

std::string default_steps(const std::string& workload) {
  const Candidate candidate = Space(dag_of(workload), kTwoCores).default_candidate();
  return fmt::format("{}", fmt::join(step_lines(candidate.state, candidate.steps), "\n"));
}

size_t phases(const std::string& workload) {
  return lower(Space(dag_of(workload), kTwoCores).default_candidate().state).run.phases.size();
}

TEST(Rules, PaddingAndTheEpilogueJoinTheConvolution) { EXPECT_EQ(phases("conv_bn_relu(1,28,28,4,32,3,pad=1)"), 1); }

TEST(Rules, SoftmaxIsComputedRowsAtATime) { EXPECT_EQ(phases("softmax(1536,128)"), 1); }

TEST(Rules, WinogradNeedsConstantWeightsAStrideOfOneAndManyChannels) {
  EXPECT_THAT(default_steps("conv2d(1,56,56,64,64,3,pad=1,const=W)"), HasSubstr("winograd_4x4"));
  EXPECT_THAT(default_steps("conv2d(1,56,56,64,64,3,pad=1)"), Not(HasSubstr("winograd")));
  EXPECT_THAT(default_steps("conv2d(1,56,56,64,64,3,stride=2,const=W)"), Not(HasSubstr("winograd")));
  EXPECT_THAT(default_steps("conv2d(1,56,56,3,64,3,const=W)"), Not(HasSubstr("winograd")));
}

TEST(Rules, ALongSumWithOneResultIsSplitAmongTheThreads) {
  EXPECT_THAT(default_steps("norm(1,1024,1024)"), testing::AllOf(HasSubstr("split_reduction"), HasSubstr("parallel")));
}

TEST(Rules, ASmallKernelStaysOnOneThread) { EXPECT_THAT(default_steps("matmul(8,8,8)"), Not(HasSubstr("parallel"))); }

TEST(Rules, TheSparseRuleKeepsDenseRowsOutermost) {
  EXPECT_THAT(default_steps("sparse_dense(128,256,256)"), HasSubstr("reorder Y i.0 r "));
}

TEST(Rules, AUsersRuleComesFirstAndItsDecisionsAreSearched) {
  const Rule strips = [](Sketch& sketch, StageId stage) {
    return sketch.apply(step::Tile{stage, 0, {sketch.choose(stage, "strip", {2, 4, 8}, 4)}});
  };
  const Space space(dag_of("matmul(16,16,16)"), kTwoCores, {strips});
  const Candidate standard = space.default_candidate();
  EXPECT_THAT(step_lines(standard.state, standard.steps), testing::ElementsAre("tile C i 4"));
  EXPECT_THAT(space.neighbours(standard.choices),
              testing::ElementsAre(testing::Field(&Candidate::choices, Choices{{"0.strip", 2}}),
                                   testing::Field(&Candidate::choices, Choices{{"0.strip", 8}})));
  EXPECT_EQ(space.realize({{"0.strip", 100}})->choices.at("0.strip"), 8);
}

}  // namespace
}  // namespace tilesmith::test
