// Prefetches and padding are what the steps say, or else the documented default, and the search varies them.
#include <gmock/gmock.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "compiler/harness.h"
#include "loops/lower.h"
#include "schedule/steps_json.h"
#include "schedule/text.h"
#include "search/space.h"

namespace tilesmith::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const StageId kFirst(0), kSecond(1);
const TensorId kInput(0);

// Rows of 4 KiB, taken a vector at a time from top to bottom.
const char* const kCopy = "input X[80, 1024]\nY[i, j] = X[i, j] + 1";
const Steps kDownColumns{step::Tile{kFirst, 1, {8}}, step::Reorder{kFirst, {{1, 0}, {0, 0}, {1, 1}}},
                         step::Mark{kFirst, {1, 1}, LoopKind::Vector}};

const char* const kProduct = "input A[256, 16]\ninput B[16, 256]\nC[i, j] = sum(k) A[i, k] * B[k, j]";
const TensorId kResult(2);
const Steps kVectors{step::Tile{kFirst, 1, {8}}, step::Reorder{kFirst, {{0, 0}, {1, 0}, {2, 0}, {1, 1}}},
                     step::Mark{kFirst, {1, 1}, LoopKind::Vector}};

Steps with(Steps steps, const Step& last) {
  steps.push_back(last);
  return steps;
}

void add_prefetches(const ir::Block& block, std::vector<int64_t>& offsets) {
  for (const ir::Statement& statement : block) {
    if (const auto* fetch = std::get_if<ir::Prefetch>(&statement.content)) offsets.push_back(fetch->offset.constant());
    if (const auto* loop = std::get_if<ir::For>(&statement.content)) add_prefetches(loop->body, offsets);
  }
}

// How many elements each prefetch lies beyond the access that it serves.
std::vector<int64_t> prefetched(const char* workload, const Steps& steps) {
  std::vector<int64_t> offsets;
  for (const ir::Phase& phase : lower(*apply_steps(dag_of(workload), steps)).run.phases)
    add_prefetches(phase.body, offsets);
  return offsets;
}

TEST(Prefetches, OfRowsAreEightAheadUnlessAStepSaysOtherwise) {
  const auto rows = [](int64_t distance) {
    return with(kDownColumns, step::Prefetch{kFirst, kInput, {0, 0}, distance, PrefetchKind::Rows});
  };
  EXPECT_THAT(prefetched(kCopy, kDownColumns), ElementsAre(8 * 1024));
  EXPECT_THAT(prefetched(kCopy, rows(3)), ElementsAre(3 * 1024));
  EXPECT_THAT(prefetched(kCopy, rows(0)), IsEmpty());
  const Steps stores = with(rows(0), step::Prefetch{kFirst, TensorId(1), {0, 0}, 2, PrefetchKind::Rows});
  EXPECT_THAT(prefetched(kCopy, stores), ElementsAre(2 * 1024));
  const char* const small = "input X[8, 1024]\nY[i, j] = X[i, j] + 1";
  EXPECT_THAT(prefetched(small, kDownColumns), IsEmpty());
  EXPECT_THAT(prefetched(small, rows(2)), ElementsAre(2 * 1024));

  const State usual = *apply_steps(dag_of(kCopy), kDownColumns);
  EXPECT_THAT(to_text(usual), HasSubstr("  for i in 0..80:\n    prefetch rows of X, 8 ahead\n"));
  EXPECT_THAT(default_step_lines(usual), ElementsAre("prefetch Y X rows at i 8"));
  EXPECT_THAT(default_step_lines(*apply_steps(dag_of(kCopy), rows(3))), IsEmpty());
}

TEST(Prefetches, OfResultsAreOnForALargeTensorUnlessAStepSaysOtherwise) {
  const Steps off = with(kVectors, step::Prefetch{kFirst, kResult, {}, 0, PrefetchKind::Results});
  EXPECT_THAT(prefetched(kProduct, kVectors), ElementsAre(0));
  EXPECT_THAT(prefetched(kProduct, off), IsEmpty());
  EXPECT_THAT(to_text(*apply_steps(dag_of(kProduct), kVectors)), HasSubstr("prefetch C for the results\n    for k"));
  EXPECT_EQ(step_lines(*apply_steps(dag_of(kProduct), off), off).back(), "prefetch C C results 0");
}

TEST(Prefetches, WinogradFetchesTheNextTileOfAnImageThatOutgrowsTheCache) {
  const auto loops = [](const char* workload) {
    return to_text(Space(dag_of(workload), parse_target("skylake-avx512")).default_candidate().state);
  };
  EXPECT_THAT(loops("conv2d(1,128,128,64,64,3,pad=1,const=W)"), HasSubstr("prefetch rows of X, 1 ahead"));
  EXPECT_THAT(loops("conv2d(1,40,40,64,64,3,pad=1,const=W)"), testing::Not(HasSubstr("prefetch rows of X")));
}

TEST(Overwriting, IsForAnOperandThatIsReadOnlyWhereEachResultIsStoredOnce) {
  const auto overwritable = [](const std::string& last, const Steps& steps) {
    const Dag dag = dag_of("input A[8, 8]\ninput B[8, 8]\ninput R[8, 8]\nC[i, j] = sum(k) A[i, k] * B[k, j]\n" + last);
    return lower(*apply_steps(dag, steps)).overwritable;
  };
  const char* const residual = "Y[i, j] = C[i, j] + R[i, j]";
  const Steps fused{step::Inline{kSecond, TensorId(3)}};
  EXPECT_THAT(overwritable(residual, {}), ElementsAre(2));
  EXPECT_THAT(overwritable(residual, fused), ElementsAre(2));
  EXPECT_THAT(overwritable(residual, with(fused, step::Reorder{kFirst, {{2, 0}, {0, 0}, {1, 0}}})), IsEmpty());
  EXPECT_THAT(overwritable("Y[i, j] = C[i, j] + R[j, i]", fused), IsEmpty());
  EXPECT_THAT(overwritable("Y[i, j] = C[i, j] + R[i, j] + R[0, j]", fused), IsEmpty());
  EXPECT_THAT(overwritable("Y[i, j] = C[i, j] + R[j, i] + A[i, j]", fused), IsEmpty());
}

TEST(Prefetches, WithNothingToFetchAreRefused) {
  const auto refusal = [](const Steps& steps) {
    const Result<State> state = apply_steps(dag_of(kProduct), steps);
    return state ? "accepted" : state.reason();
  };
  const step::Prefetch results{kFirst, kResult, {}, 1, PrefetchKind::Results};
  const Result<State> stranger = apply_steps(dag_of("input X[4]\nS[i] = X[i] * 2\nY[i] = S[i] + 1"),
                                             {step::Prefetch{kSecond, kInput, {0, 0}, 1, PrefetchKind::Rows}});
  ASSERT_FALSE(stranger);
  EXPECT_THAT(stranger.reason(), HasSubstr("reads or stores"));
  EXPECT_THAT(refusal({step::Prefetch{kFirst, kInput, {}, 1, PrefetchKind::Results}}), HasSubstr("epilogue reads"));
  EXPECT_THAT(refusal({step::Prefetch{kFirst, kResult, {}, 2, PrefetchKind::Results}}), HasSubstr("0 for none"));
  EXPECT_THAT(refusal({results, results}), HasSubstr("already"));
}

TEST(Padding, AlignsAndStaggersRowsAsTheStepSays) {
  const auto row_stride = [](int width, RowPadding padding) {
    const Dag dag = dag_of(fmt::format("input X[8, {}]\nS[i, j] = X[i, j] * 2\nY[i, j] = S[i, j] + 1", width));
    const Steps steps{step::Tile{kSecond, 0, {4}}, step::ComputeAt{kFirst, kSecond, {0, 0}, padding}};
    EXPECT_TRUE(computes_the_same(dag, steps, Engine::Interpreter));
    const std::vector<ir::Memory> memories = lower(*apply_steps(dag, steps)).run.phases.at(0).memories;
    return (std::ranges::find(memories, ir::Scope::Local, &ir::Memory::scope)->elements - width) / 3;
  };
  EXPECT_EQ(row_stride(20, {}), 32);
  EXPECT_EQ(row_stride(20, {.align = false}), 20);
  EXPECT_EQ(row_stride(512, {}), 528);
  EXPECT_EQ(row_stride(512, {.stagger_from = 0}), 512);
  EXPECT_EQ(row_stride(128, {}), 128);
  EXPECT_EQ(row_stride(128, {.stagger_from = 512}), 144);
}

TEST(Padding, ShowsInTheStepsAndTheLoops) {
  const Steps steps{step::Tile{kSecond, 0, {4}}, step::ComputeAt{kFirst, kSecond, {0, 0}, {false, 512}}};
  const State state = *apply_steps(dag_of("input X[8, 128]\nS[i, j] = X[i, j] * 2\nY[i, j] = S[i, j] + 1"), steps);
  EXPECT_EQ(step_lines(state, steps).back(), "compute_at S Y i.0 unaligned stagger_from 512");
  EXPECT_THAT(to_text(state), HasSubstr("# S: a region of 4x128, padded to strides 144, 1"));
}

TEST(MemorySteps, AreStoredWithoutTheirDefaults) {
  const nlohmann::json stored = nlohmann::json::parse(R"([
      {"step": "compute_at", "stage": 0, "consumer": 1, "loop": [1, 0]},
      {"step": "compute_at", "stage": 0, "consumer": 1, "loop": [1, 0], "align": false, "stagger_from": 0},
      {"step": "prefetch", "stage": 1, "tensor": 0, "kind": "rows", "loop": [1, 0], "distance": 4},
      {"step": "prefetch", "stage": 1, "tensor": 2, "kind": "results", "distance": 0}])");
  const Steps steps{step::ComputeAt{kFirst, kSecond, {1, 0}}, step::ComputeAt{kFirst, kSecond, {1, 0}, {false, 0}},
                    step::Prefetch{kSecond, kInput, {1, 0}, 4, PrefetchKind::Rows},
                    step::Prefetch{kSecond, kResult, {}, 0, PrefetchKind::Results}};
  EXPECT_EQ(steps_to_json(steps), stored);
  EXPECT_TRUE(steps_from_json(stored) == steps);
}

TEST(MemorySteps, AreVariedByTheSearchAndLeftOutOfTheDefaultSchedule) {
  std::set<std::string> varied;
  for (const char* workload : {"matmul(256,512,512)", "softmax(512,100)", "softmax(512,128)"}) {
    const Space space(dag_of(workload), parse_target("haswell"));
    const auto stated = [](const Steps& steps) {
      std::set<std::string> words;
      for (const char* word : {"rows", "results", "align", "stagger_from"}) {
        if (steps_text(steps).find(word) != std::string::npos) words.insert(word);
      }
      return words;
    };
    EXPECT_THAT(stated(space.default_candidate().steps), IsEmpty());
    for (const Candidate& neighbour : space.neighbours({})) varied.merge(stated(neighbour.steps));
  }
  EXPECT_THAT(varied, ElementsAre("align", "results", "rows", "stagger_from"));
}

}  // namespace
}  // namespace tilesmith::test
