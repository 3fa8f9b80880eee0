// What each step does to the loops, why an illegal one is refused, and the stored form.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "compiler/harness.h"
#include "loops/lower.h"
#include "schedule/steps_json.h"
#include "schedule/text.h"

namespace tilesmith::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

const char* const kDense =
    "input A[10, 6]\nconst B[6, 20]\nC[i, j] = sum(k) A[i, k] * B[k, j]\nD[i, j] = max(C[i, j], 0)";
const char* const kBlur = "input X[34]\nS[i] = X[i] * 2\nY[i < 32] = sum(r < 3) S[i + r]";

const StageId kFirst(0), kSecond(1);

std::string refusal(const char* workload, const Steps& steps) {
  const Result<State> state = apply_steps(dag_of(workload), steps);
  return state ? "accepted" : state.reason();
}

const Steps kTiledDense{step::Inline{kSecond, TensorId(2)},
                        step::Tile{kFirst, 0, {4}},
                        step::Tile{kFirst, 1, {8}},
                        step::Reorder{kFirst, {{1, 0}, {0, 0}, {2, 0}, {0, 1}, {1, 1}}},
                        step::Mark{kFirst, {1, 0}, LoopKind::Parallel},
                        step::Mark{kFirst, {0, 1}, LoopKind::Unrolled},
                        step::Mark{kFirst, {1, 1}, LoopKind::Vector},
                        step::Pack{kFirst, TensorId(1)},
                        step::Prefetch{kFirst, TensorId(1), {1, 0}, 1}};

TEST(Steps, PrintAsTheNestThatTheyMake) {
  const State state = *apply_steps(dag_of(kDense), kTiledDense);
  EXPECT_EQ(to_text(state),
            "# C\n"
            "pack B as [j.0, k, j.1]  # ahead of time\n"
            "parallel for j.0 in 0..3:\n"
            "  prefetch B, 1 ahead\n"
            "  for i.0 in 0..3:\n"
            "    for k in 0..6:\n"
            "      unrolled for i.1 in 0..4:\n"
            "        vector for j.1 in 0..8:\n"
            "          D[i, j] = max((sum(k) A[i, k] * B[k, j]), 0)\n");
  EXPECT_THAT(step_lines(state, kTiledDense),
              testing::ElementsAre("inline D into C", "tile C i 4", "tile C j 8", "reorder C j.0 i.0 k i.1 j.1",
                                   "mark C j.0 parallel", "mark C i.1 unrolled", "mark C j.1 vector", "pack C B",
                                   "prefetch C B at j.0 1"));
}

TEST(Steps, APackedConstantIsPreparedAndNeverReadAgain) {
  const ir::Kernel kernel = lower(*apply_steps(dag_of(kDense), kTiledDense));
  EXPECT_EQ(kernel.run.phases.size(), 1);
  EXPECT_EQ(kernel.run.phases[0].items(), 3);
  EXPECT_EQ(kernel.run.scratch_bytes, 0);
  EXPECT_THAT(kernel.prepared_bytes, testing::ElementsAre(3 * 6 * 8 * 4));
  EXPECT_THAT(kernel.run_uses, testing::ElementsAre(true, false, true));
}

TEST(Steps, AnAttachedProducerCoversTheTileAndItsHalo) {
  const State state =
      *apply_steps(dag_of(kBlur), {step::Tile{kSecond, 0, {8}}, step::ComputeAt{kFirst, kSecond, {0, 0}}});
  EXPECT_THAT(state.nest(kFirst).extents, testing::ElementsAre(8 + 2));
  EXPECT_EQ(lower(state).run.local_bytes, 64);
}

TEST(Steps, ScratchIsReusedOnceItsLastReaderHasRun) {
  const Dag dag =
      dag_of("input X[16]\nA[i] = X[i] + 1\nB[i] = A[i] + 1\nC[i] = B[i] + 1\nD[i] = C[i] + 1\nY[i] = D[i] + 1");
  EXPECT_EQ(lower(initial_state(dag)).run.scratch_bytes, 2 * 64);
}

TEST(Steps, AnIllegalOneSaysWhy) {
  const step::Tile tile{kFirst, 0, {2}};
  EXPECT_THAT(refusal(kDense, {step::Tile{StageId(7), 0, {2}}}), HasSubstr("no stage 7"));
  EXPECT_THAT(refusal(kDense, {step::Tile{kFirst, 3, {2}}}), HasSubstr("no axis 3"));
  EXPECT_THAT(refusal(kDense, {step::Tile{kFirst, 0, {0}}}), HasSubstr("each at least 1"));
  EXPECT_THAT(refusal(kDense, {step::Tile{kFirst, 0, {INT64_MAX, INT64_MAX}}}), HasSubstr("tile sizes"));
  EXPECT_THAT(refusal(kDense, {tile, tile}), HasSubstr("step 2: i of C is already tiled"));
  EXPECT_THAT(refusal(kDense, {step::Inline{kFirst}}), HasSubstr("is a reduction"));
  EXPECT_THAT(refusal(kDense, {tile, step::Inline{kSecond, TensorId(2)}}), HasSubstr("after a loop step"));
  EXPECT_THAT(refusal(kDense, {step::Fuse{kFirst, 0, 1}}), HasSubstr("not adjacent in memory"));
  EXPECT_THAT(refusal(kDense, {step::SplitReduction{kFirst, 2, 4}}), HasSubstr("4 equal parts"));
  EXPECT_THAT(refusal(kDense, {step::Rewrite{kFirst, "winograd_2x2"}}), HasSubstr("not a convolution"));
  EXPECT_THAT(refusal(kDense, {step::Rewrite{kFirst, "fourier"}}), HasSubstr("no algorithm named fourier"));
  EXPECT_THAT(refusal(kDense, {step::Reorder{kFirst, {{0, 0}, {1, 0}}}}), HasSubstr("must list k once"));
  EXPECT_THAT(refusal(kDense, {tile, step::Reorder{kFirst, {{0, 1}, {0, 0}, {1, 0}, {2, 0}}}}),
              HasSubstr("i.0 must be outside i.1"));
  EXPECT_THAT(refusal(kDense, {step::Mark{kFirst, {2, 0}, LoopKind::Parallel}}), HasSubstr("k cannot be parallel"));
  EXPECT_THAT(refusal(kDense, {step::Mark{kFirst, {1, 0}, LoopKind::Vector}}), HasSubstr("only the innermost"));
  EXPECT_THAT(refusal(kDense, {step::Mark{kFirst, {0, 0}, LoopKind::Unrolled}}), HasSubstr("i is unrolled, so"));
  EXPECT_THAT(refusal(kDense, {step::Prefetch{kFirst, TensorId(1), {0, 0}, 1}}), HasSubstr("packs whole"));
  EXPECT_THAT(refusal(kBlur, {step::ComputeAt{kFirst, kSecond, {0, 0}}, step::Tile{kSecond, 0, {8}}}),
              HasSubstr("cannot change"));
  EXPECT_THAT(refusal(kBlur, {step::ComputeAt{kSecond, kFirst, {0, 0}}}), HasSubstr("temporary"));
}

// Stores hold this form, so it never changes.
TEST(StepsJson, HasAFixedForm) {
  const json stored = json::parse(R"([
      {"step": "rewrite", "stage": 1, "algorithm": "winograd_4x4"},
      {"step": "inline", "stage": 0}, {"step": "inline", "stage": 2, "into": 3},
      {"step": "split_reduction", "stage": 1, "axis": 2, "parts": 4},
      {"step": "fuse", "stage": 1, "outer": 0, "inner": 1},
      {"step": "tile", "stage": 1, "axis": 1, "sizes": [2, 8]},
      {"step": "reorder", "stage": 1, "order": [[1, 0], [1, 2]]},
      {"step": "mark", "stage": 1, "loop": [1, 2], "kind": "vector"},
      {"step": "compute_at", "stage": 0, "consumer": 1, "loop": [1, 0]},
      {"step": "pack", "stage": 1, "tensor": 0}, {"step": "pack", "stage": 1, "tensor": 1, "loop": [1, 0]},
      {"step": "prefetch", "stage": 1, "tensor": 0, "loop": [1, 0], "distance": 2}])");
  const Steps steps{step::Rewrite{kSecond, "winograd_4x4"},
                    step::Inline{kFirst},
                    step::Inline{StageId(2), TensorId(3)},
                    step::SplitReduction{kSecond, 2, 4},
                    step::Fuse{kSecond, 0, 1},
                    step::Tile{kSecond, 1, {2, 8}},
                    step::Reorder{kSecond, {{1, 0}, {1, 2}}},
                    step::Mark{kSecond, {1, 2}, LoopKind::Vector},
                    step::ComputeAt{kFirst, kSecond, {1, 0}},
                    step::Pack{kSecond, TensorId(0)},
                    step::Pack{kSecond, TensorId(1), LoopRef{1, 0}},
                    step::Prefetch{kSecond, TensorId(0), {1, 0}, 2}};
  EXPECT_EQ(steps_to_json(steps), stored);
  EXPECT_TRUE(steps_from_json(stored) == steps);
}

TEST(StepsJson, RefusesWhatIsMalformed) {
  for (const char* text :
       {R"({})", R"([3])", R"([{"step": "spin", "stage": 0}])", R"([{"step": "inline"}])",
        R"([{"step": "inline", "stage": -1}])", R"([{"step": "inline", "stage": 1e99}])",
        R"([{"step": "inline", "stage": 4294967296}])", R"([{"step": "tile", "stage": 0, "axis": 0, "sizes": 2}])",
        R"([{"step": "mark", "stage": 0, "loop": [0, 0], "kind": "fast"}])"}) {
    EXPECT_THROW(steps_from_json(json::parse(text)), UserError) << text;
  }
}

TEST(Interpreter, CatchesAnAccessThatLeavesItsBuffer) {
  State state = initial_state(dag_of(kBlur));
  state.dag.stages[0].body = state.dag.load(TensorId(0), {Affine::variable(0) + 1});
  EXPECT_THAT([&] { run_schedule(state, whole_inputs(state.dag, 0), Engine::Interpreter); },
              testing::ThrowsMessage<InternalError>(HasSubstr("element 34 of X")));
}

}  // namespace
}  // namespace tilesmith::test
