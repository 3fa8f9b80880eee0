// What the default schedules are like, and how a user's rule joins in.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "compiler/harness.h"
#include "loops/lower.h"
#include "schedule/steps_json.h"
#include "schedule/text.h"
#include "schedule/winograd.h"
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

TEST(Rules, WinogradNeedsConstantWeightsOverlappingWindowsAndLongSums) {
  EXPECT_THAT(default_steps("conv2d(1,56,56,64,64,3,pad=1,const=W)"), HasSubstr("winograd_4x4"));
  EXPECT_THAT(default_steps("conv2d(1,56,56,64,64,3,pad=1)"), Not(HasSubstr("winograd")));
  EXPECT_THAT(default_steps("conv2d(1,56,56,64,64,2,stride=2,const=W)"), Not(HasSubstr("winograd")));
  EXPECT_THAT(default_steps("conv2d(1,224,224,3,64,7,stride=2,pad=3,const=W)"), HasSubstr("winograd_split"));
  EXPECT_THAT(default_steps("conv1d(1,4000,128,128,7,pad=9,dilation=3,const=W)"), HasSubstr("winograd_split"));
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
              testing::ElementsAre(testing::Field(&Candidate::choices, read_choices({{"0.strip", 2}})),
                                   testing::Field(&Candidate::choices, read_choices({{"0.strip", 8}}))));
  EXPECT_EQ(stored_choices(space.realize(read_choices({{"0.strip", 100}}))->choices).at("0.strip"), 8);
}

TEST(Rules, RefusedStepsAreCountedByReason) {
  const Rule clumsy = [](Sketch& sketch, StageId stage) {
    sketch.apply(step::Tile{stage, 7, {2}});
    sketch.apply(step::Tile{stage, 7, {4}});
    sketch.apply(step::SplitReduction{stage, 0, 2});
    return true;
  };
  const Space space(dag_of("matmul(16,16,16)"), kTwoCores, {clumsy});
  EXPECT_EQ(space.default_candidate().fallback, "");
  EXPECT_THAT(space.refusals().by_reason(),
              testing::ElementsAre(RefusalCount{"tile", "C has no axis 7", 2},
                                   testing::Field(&RefusalCount::what, "split_reduction")));
  ASSERT_TRUE(space.realize({}));
  EXPECT_EQ(space.refusals().total(), 6);
}

TEST(Rules, AnIllegalDefaultFallsBackToPlainLoopsAndSaysWhy) {
  const Rule racing = [](Sketch& sketch, StageId stage) {
    return sketch.apply(step::Mark{stage, {2, 0}, LoopKind::Parallel});
  };
  const Space space(dag_of("matmul(16,16,16)"), kTwoCores, {racing});
  const Candidate standard = space.default_candidate();
  EXPECT_THAT(standard.steps, testing::IsEmpty());
  EXPECT_THAT(standard.fallback, HasSubstr("k cannot be parallel"));
  EXPECT_THAT(space.refusals().by_reason(), testing::ElementsAre(RefusalCount{"schedule", standard.fallback, 1}));
}

TEST(Rules, WithWinogradOffNoCandidateUsesItAndNoUsersRuleCan) {
  const Dag dag = dag_of("conv2d(1,28,28,32,32,3,pad=1,const=W)");
  ASSERT_TRUE(uses_winograd(Space(dag, kTwoCores).default_candidate().steps));
  const Rule insistent = [](Sketch& sketch, StageId stage) {
    return sketch.apply(step::Rewrite{stage, "winograd_2x2"});
  };
  const Space space(dag, kTwoCores, {insistent}, false);
  EXPECT_FALSE(uses_winograd(space.default_candidate().steps));
  EXPECT_THAT(space.refusals().by_reason(), testing::Contains(RefusalCount{"rewrite", "Winograd is turned off", 1}));
  EXPECT_FALSE(uses_winograd(space.realize(read_choices({{"0.winograd", 44}, {"1.winograd", 44}}))->steps));
  std::mt19937_64 random(1);
  for (int i = 0; i < 20; ++i) EXPECT_FALSE(uses_winograd(space.sample(random)->steps));
}

TEST(Decisions, KeepTheirStoredNames) {
  using enum DecisionKind;
  const std::pair<const char*, DecisionKey> names[] = {{"0.inline", {StageId(0), Inline}},
                                                       {"1.winograd", {StageId(1), Winograd}},
                                                       {"2.parts", {StageId(2), Parts}},
                                                       {"0.producers", {StageId(0), Producers}},
                                                       {"0.span2", {StageId(0), Span, 2}},
                                                       {"0.vector", {StageId(0), Vector}},
                                                       {"12.unroll10", {StageId(12), Unroll, 10}},
                                                       {"0.unroll_reduction", {StageId(0), UnrollReduction}},
                                                       {"0.taps", {StageId(0), Taps}},
                                                       {"0.panel_first", {StageId(0), PanelFirst}},
                                                       {"0.columns_first", {StageId(0), ColumnsFirst}},
                                                       {"0.swap", {StageId(0), Swap}},
                                                       {"0.block0", {StageId(0), Block, 0}},
                                                       {"0.passes", {StageId(0), Passes}},
                                                       {"0.parallel", {StageId(0), Parallel}},
                                                       {"0.pack1", {StageId(0), Pack, 1}},
                                                       {"0.prefetch", {StageId(0), Prefetch}},
                                                       {"0.prefetch_rows", {StageId(0), PrefetchRows}},
                                                       {"0.prefetch_results", {StageId(0), PrefetchResults}},
                                                       {"0.padding", {StageId(0), Padding}},
                                                       {"0.span01", {StageId(0), Labelled, 0, "span01"}},
                                                       {"3.my.inline", {StageId(3), Labelled, 0, "my.inline"}}};
  for (const auto& [name, key] : names) {
    EXPECT_EQ(read_choices({{name, 5}}), (Picks{{key, 5}})) << name;
    EXPECT_EQ(to_text(key), name);
  }
  EXPECT_THAT(read_choices({{"taps", 1}, {"-1.taps", 1}, {"99999999999.taps", 1}, {".", 1}}), testing::IsEmpty());
}

TEST(Decisions, ARewriteWorksByItsNameAlone) {
  const Dag dag = dag_of("conv2d(1,8,8,8,8,3,const=W)");
  const auto stages = [&](const step::Rewrite& step) { return apply_steps(dag, {step})->order.size(); };
  step::Rewrite typed = winograd_step(StageId(0), {{2, 4}});
  EXPECT_EQ(steps_text({typed}), R"([{"algorithm":"winograd_2x4","stage":0,"step":"rewrite"}])");
  EXPECT_EQ(typed, (step::Rewrite{StageId(0), "winograd_2x4"}));
  // The product, and three transforms for each window.
  EXPECT_EQ(stages(typed), 7);
  EXPECT_EQ(stages({StageId(0), "winograd_2x4"}), 7);
  typed.algorithm = "winograd_4";
  EXPECT_EQ(stages(typed), 4);
}

}  // namespace
}  // namespace tilesmith::test
