// The rewrites that save multiplications or lanes: how exact they are, and when the rules offer them.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <ranges>

#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <tuple>
#include "codegen/compile.h"
#include "compiler/harness.h"
#include "compute/evaluator.h"
#include "loops/lower.h"
#include "schedule/steps_json.h"
#include "schedule/text.h"
#include "schedule/winograd.h"
#include "search/dag_rules.h"
#include "search/loop_rules.h"
#include "search/space.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Target two_cores(const char* cpu) {
  Target target = parse_target(cpu);
  target.threads = 2;
  return target;
}

// Each algorithm rewrites whichever stage takes it, and the rules arrange the loops.
Sketch with_algorithms(const Dag& dag, const std::vector<std::string>& algorithms) {
  Sketch sketch(dag, host_target());
  merge_elementwise(sketch);
  inline_cheap_stages(sketch);
  for (const std::string& algorithm : algorithms) {
    const auto takes_it = [&](StageId id) { return sketch.apply(rewrite_named(id, algorithm)); };
    EXPECT_TRUE(std::ranges::any_of(std::vector(sketch.state().order), takes_it)) << algorithm;
  }
  for (const std::vector<StageId> order = sketch.state().order; const StageId id : order | std::views::reverse) {
    if (!sketch.state().nest(id).attachment) tile_stage(sketch, id);
  }
  return sketch;
}

using Entry = std::function<double(int64_t row, int64_t column, double noise)>;

TensorData filled(const Shape& shape, const Entry& entry, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> noise;
  std::vector<float> values(element_count(shape));
  for (int64_t i = 0; float& value : values) {
    value = static_cast<float>(entry(i / shape.back(), i % shape.back(), noise(random)));
    ++i;
  }
  return {DType::Float32, shape, to_bytes(std::as_bytes(std::span(values)))};
}

const Entry kNoise = [](int64_t, int64_t, double noise) { return noise; };

constexpr int64_t kRows = 21, kTerms = 500, kColumns = 50;

class FewerProducts : public testing::TestWithParam<std::vector<std::string>> {
 protected:
  void multiply(const Entry& input, const Entry& weights) {
    const std::vector<TensorData> operands{filled({kRows, kTerms}, input, 1), filled({kTerms, kColumns}, weights, 2)};
    expected = evaluate(dag_, operands).at(0);
    actual = run_schedule(with_algorithms(dag_, GetParam()).state(), operands, Engine::Compiled).at(0);
  }

  // The worst error of any result, as a share of the largest among those that `group` numbers as it does that one.
  double error(const std::function<int64_t(int64_t row, int64_t column)>& group) const {
    std::map<int64_t, double> largest;
    const auto of = [&](int64_t i) -> double& { return largest[group(i / kColumns, i % kColumns)]; };
    for (int64_t i = 0; i < expected.size(); ++i) of(i) = std::max(of(i), std::abs(expected.real_at(i)));
    double worst = 0;
    for (int64_t i = 0; i < expected.size(); ++i) {
      const double share = std::abs(actual.real_at(i) - expected.real_at(i)) / of(i);
      worst = std::isnan(share) ? HUGE_VAL : std::max(worst, share);
    }
    return worst;
  }

  static int64_t by_neighbours(int64_t row, int64_t) { return row / 2; }
  static int64_t by_column(int64_t, int64_t column) { return column; }
  static double spread(int64_t place) { return std::pow(10.0, static_cast<double>(place * 7 % 19 - 9)); }

  TensorData expected, actual;

 private:
  Dag dag_ = dag_of(fmt::format("matmul({},{},{},const=B)", kRows, kColumns, kTerms));
};

TEST_P(FewerProducts, StayExactWhateverTheScalesOfRowsChannelsAndColumns) {
  multiply(kNoise, [](int64_t, int64_t, double noise) { return noise / 1000; });
  EXPECT_LT(error(by_neighbours), 1e-5);
  multiply([](int64_t row, int64_t, double noise) { return noise * spread(row / 2); }, kNoise);
  EXPECT_LT(error(by_neighbours), 1e-5);
  multiply([](int64_t, int64_t term, double noise) { return noise * spread(term); },
           [](int64_t term, int64_t, double noise) { return noise / spread(term); });
  EXPECT_LT(error(by_neighbours), 1e-5);
  multiply(kNoise, [](int64_t, int64_t column, double noise) { return noise * spread(column); });
  EXPECT_LT(error(by_column), 1e-5);
}

TEST_P(FewerProducts, StayExactAfterAReluAndBesideOutliers) {
  multiply([](int64_t, int64_t, double noise) { return 5 + noise / 10; }, kNoise);
  EXPECT_LT(error(by_neighbours), 1e-5);
  multiply([](int64_t, int64_t term, double noise) { return term % 167 == 3 ? 1e4 : noise; }, kNoise);
  EXPECT_LT(error(by_neighbours), 2e-5);
  // A channel that the weights ignore may hold anything finite.
  multiply([](int64_t, int64_t term, double noise) { return term == 7 ? 1e30 : noise; },
           [](int64_t term, int64_t, double noise) { return term == 7 ? 0 : noise; });
  EXPECT_LT(error(by_neighbours), 1e-5);
}

TEST_P(FewerProducts, GiveZeroForZeroRowsAndColumns) {
  multiply([](int64_t row, int64_t, double noise) { return row < 2 ? 0 : noise; },
           [](int64_t, int64_t column, double noise) { return column == 4 ? 0 : noise; });
  for (int64_t i = 0; i < actual.size(); ++i) EXPECT_EQ(actual.real_at(i) == 0, expected.real_at(i) == 0) << i;
}

TEST_P(FewerProducts, NeverHideAValueThatIsNotFinite) {
  for (const double special : {HUGE_VAL, std::numeric_limits<double>::quiet_NaN()}) {
    const Entry one_special = [&](int64_t row, int64_t column, double noise) {
      return row == 4 && column == 9 ? special : noise;
    };
    for (const bool in_input : {true, false}) {
      in_input ? multiply(one_special, kNoise) : multiply(kNoise, one_special);
      for (int64_t i = 0; i < actual.size(); ++i) {
        const bool may_be_spoiled = in_input ? i / kColumns / 2 == 2 : i % (kColumns / 2) == 9;
        if (!std::isfinite(expected.real_at(i))) {
          ASSERT_FALSE(std::isfinite(actual.real_at(i))) << i;
        } else if (!may_be_spoiled || std::isfinite(actual.real_at(i))) {
          ASSERT_NEAR(actual.real_at(i), expected.real_at(i), 1e-3) << i << " " << in_input;
        }
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Algorithms, FewerProducts,
                         testing::Values(std::vector<std::string>{"strassen"},
                                         std::vector<std::string>{"winograd_pairs"},
                                         std::vector<std::string>{"strassen", "winograd_pairs"}),
                         [](const auto& names) { return fmt::to_string(fmt::join(names.param, "_and_")); });

TEST(Algorithms, EveryFormOfWinogradIsWithinItsError) {
  const std::tuple<const char*, const char*, double> cases[] = {
      {"conv2d(1,19,20,64,16,3,pad=1,const=W)", "winograd_6x6", 1e-4},
      {"conv2d(1,19,20,32,16,5,pad=2,const=W)", "winograd_4x4", 1e-4},
      {"conv2d(1,19,20,64,16,3,stride=2,pad=1,const=W)", "winograd_split_4x4", 1e-5},
      {"conv2d(1,30,41,3,16,7,stride=2,pad=3,const=W)", "winograd_split_5", 2e-5},
      {"conv2d(1,19,20,16,16,3,dilation=2,const=W)", "winograd_split_4x4", 2e-5},
      {"conv1d(2,101,32,16,11,pad=25,dilation=5,const=W)", "winograd_split_5", 2e-5},
      {"conv1d(1,100,16,16,16,stride=8,const=W)", "winograd_split_4", 1e-5}};
  for (const auto& [workload, algorithm, allowed] : cases) {
    const Dag dag = dag_of(workload);
    std::vector<TensorData> inputs;
    for (const TensorId id : dag.arguments()) {
      if (dag.tensor(id).role != Role::Output) inputs.push_back(filled(dag.tensor(id).shape, kNoise, inputs.size()));
    }
    const TensorData expected = evaluate(dag, inputs).at(0);
    const TensorData actual = run_schedule(with_algorithms(dag, {algorithm}).state(), inputs, Engine::Compiled).at(0);
    double largest = 0;
    for (int64_t i = 0; i < expected.size(); ++i) largest = std::max(largest, std::abs(expected.real_at(i)));
    for (int64_t i = 0; i < expected.size(); ++i) {
      ASSERT_NEAR(actual.real_at(i), expected.real_at(i), allowed * largest) << workload;
    }
  }
}

TEST(Algorithms, AStageThatDoesNotSuitOneIsRefused) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"matmul(8,8,8)", "winograd_pairs", "constant weights"},
      {"matmul(8,8,2,const=B)", "winograd_pairs", "at least 3 terms"},
      {"matmul(8,7,8,const=B)", "strassen", "even numbers"},
      {"matmul(8,8,8,const=B)", "across_groups", "in groups"},
      {"conv2d(1,16,16,8,8,3,stride=2,const=W)", "planar", "stride of 1"},
      {"matmul(8,8,8,const=B)", "weights_in_each_run", "Winograd"},
      {"matmul(8,8,8)", "normalise_last", "softmax"},
      {"conv1d(1,16,8,8,2,stride=2,const=W)", "winograd_split_2", "do not suit"},
      {"conv1d(1,16,8,8,3,const=W)", "winograd_7", "do not suit"},
      {"conv1d(1,16,8,8,3,stride=2,const=W)", "winograd_2", "stride 1"},
      {"conv3d(1,8,8,8,8,8,3,const=W)", "winograd_2x2x6", "do not suit"}};
  for (const auto& [workload, algorithm, reason] : cases) {
    const Dag dag = dag_of(workload);
    const Result<State> state = apply_steps(dag, {rewrite_named(StageId(dag.stages.size() - 1), algorithm)});
    ASSERT_FALSE(state) << workload << " " << algorithm;
    EXPECT_THAT(state.reason(), HasSubstr(reason));
  }
}

bool offers(const Dag& dag, const char* cpu, DecisionKind kind, bool winograd = true) {
  const Candidate standard = Space(dag, two_cores(cpu), {}, winograd).default_candidate();
  return std::ranges::any_of(standard.choices, [&](const auto& choice) { return choice.first.kind == kind; });
}

std::string default_steps(const Dag& dag, const char* cpu = "skylake-avx512") {
  const Candidate candidate = Space(dag, two_cores(cpu)).default_candidate();
  return fmt::to_string(fmt::join(step_lines(candidate.state, candidate.steps), "\n"));
}

TEST(Algorithms, LargeProductsAreOfferedFewerMultiplicationsButDoNotPreferThem) {
  Dag dag = dag_of("matmul(256,768,768,const=B)");
  EXPECT_TRUE(offers(dag, "znver5", DecisionKind::Pairs));
  EXPECT_FALSE(offers(dag, "skylake-avx512", DecisionKind::Pairs)) << "its adders are its multipliers";
  EXPECT_TRUE(offers(dag, "haswell", DecisionKind::Strassen));
  EXPECT_THAT(default_steps(dag, "znver5"), Not(HasSubstr("rewrite")));
  for (const DecisionKind kind : {DecisionKind::Pairs, DecisionKind::Strassen}) {
    EXPECT_FALSE(offers(dag, "znver5", kind, false));
    EXPECT_FALSE(offers(dag_of("matmul(2,768,768,const=B)"), "znver5", kind));
  }
  dag.spare_bytes = 768 * 768;
  EXPECT_FALSE(offers(dag, "haswell", DecisionKind::Strassen));
  EXPECT_TRUE(offers(dag, "znver5", DecisionKind::Pairs)) << "it adds no weights";
}

TEST(Algorithms, LanesGoAcrossGroupsThatAreManyAndNarrow) {
  EXPECT_THAT(default_steps(dag_of("group_conv2d(1,28,28,128,128,32,3,pad=1,const=W)")), HasSubstr("across_groups"));
  EXPECT_THAT(default_steps(dag_of("group_conv2d(1,28,28,512,512,32,3,pad=1,const=W)")), Not(HasSubstr("across")));
  EXPECT_THAT(default_steps(dag_of("group_conv2d(1,28,28,16,16,2,3,pad=1,const=W)")), Not(HasSubstr("across")));
}

TEST(Algorithms, FewFiltersAreOfferedLanesAlongALongRow) {
  const Dag dag = dag_of("conv2d(1,64,64,12,12,3,pad=1,const=W)");
  EXPECT_FALSE(offers(dag, "haswell", DecisionKind::Planar)) << "they fill its vectors";
  EXPECT_FALSE(offers(dag_of("conv2d(1,7,7,12,12,3,pad=1,const=W)"), "znver5", DecisionKind::Planar));
  const Candidate planar = *Space(dag, two_cores("znver5")).realize(read_choices({{"1.planar", 1}}));
  const int axis = planar.state.nest(StageId(1)).loop_of(LoopKind::Vector)->ref.axis;
  EXPECT_EQ(planar.state.stage(StageId(1)).axes[axis].extent, 64);
}

TEST(Algorithms, WithNoBudgetWinogradKeepsOnlyTheLayersOwnWeights) {
  Dag dag = dag_of("conv2d(1,56,56,64,64,3,pad=1,const=W)");
  const auto kept_bytes = [&] {
    const std::vector<int64_t> bytes = lower(Space(dag, two_cores("haswell")).default_candidate().state).prepared_bytes;
    return std::reduce(bytes.begin(), bytes.end());
  };
  constexpr int64_t kOwnBytes = sizeof(float) * 64 * 64 * 9;
  EXPECT_GE(kept_bytes(), 4 * kOwnBytes);
  dag.spare_bytes = 0;
  EXPECT_THAT(default_steps(dag, "haswell"), testing::AllOf(HasSubstr("winograd_"), HasSubstr("weights_in_each_run")));
  EXPECT_EQ(kept_bytes(), kOwnBytes);

  Dag few_tiles = dag_of("conv2d(1,4,4,256,256,3,pad=1,const=W)");
  few_tiles.spare_bytes = 0;
  EXPECT_THAT(default_steps(few_tiles, "haswell"), Not(HasSubstr("rewrite")));
}

Dag attention(int64_t length) {
  return dag_of(fmt::format(
      "input Q[{0}, 4, 64]\ninput K[{0}, 4, 64]\ninput V[{0}, 4, 64]\nS[h, i, j] = sum(d) Q[i, h, d] * K[j, h, d]\n"
      "M[h, i] = max(j) S[h, i, j]\nE[h, i, j] = exp(S[h, i, j] - M[h, i])\nT[h, i] = sum(j) E[h, i, j]\n"
      "R[h, i] = 1 / T[h, i]\nP[h, i, j] = E[h, i, j] * R[h, i]\nO[i, h, d] = sum(j) P[h, i, j] * V[j, h, d]",
      length));
}

TEST(Attention, DividesItsResultsAndPacksLongKeysOnce) {
  EXPECT_THAT(default_steps(attention(128)), HasSubstr("normalise_last"));
  EXPECT_THAT(default_steps(attention(1500)), HasSubstr("pack S K shared"));
  const Steps steps = Space(attention(1500), two_cores("znver5")).default_candidate().steps;
  EXPECT_EQ(steps_from_json(steps_to_json(steps)), steps);
}

TEST(Attention, TakesMemoryThatIsLinearInTheLength) {
  for (const int64_t length : {512, 2048, 8192}) {
    const ir::PhaseList run = lower(Space(attention(length), two_cores("znver5")).default_candidate().state).run;
    EXPECT_LT(run.scratch_bytes.fixed() + 2 * run.local_bytes, (2 << 20) + 4096 * length) << length;
  }
}

TEST(Attention, TransposesItsKeysInVectors) {
  for (const char* cpu : {"haswell", "skylake-avx512"}) {
    const Target target = two_cores(cpu);
    const std::string code = kernel_assembly(lower(Space(attention(128), target).default_candidate().state), target);
    EXPECT_THAT(code, Not(HasSubstr("vinsertps"))) << cpu;
  }
}

// With vectors along i and all columns at once, both the reads and the writes are transposed.
TEST(Transposes, MoveEveryElementAndNoOther) {
  for (const int columns : {2, 3, 4, 5, 9}) {
    for (const int lanes : {4, 7, 8, 13, 16}) {
      const Dag dag = dag_of(fmt::format("input X[29, {}]\nY[i, j] = X[i, j] * 2 + float32(j)", columns));
      const StageId y(0);
      const Steps steps{step::Tile{y, 0, {lanes}}, step::Reorder{y, {{0, 0}, {1, 0}, {0, 1}}},
                        step::Mark{y, {1, 0}, LoopKind::Unrolled}, step::Mark{y, {0, 1}, LoopKind::Vector}};
      EXPECT_TRUE(computes_the_same(dag, steps, Engine::Compiled)) << columns << " " << lanes;
    }
  }
}

TEST(Transposes, APackTakesThemWhateverItsLoops) {
  const Dag dag = dag_of("input A[5, 27]\ninput B[21, 27]\nC[i, j] = sum(k) A[i, k] * B[j, k]");
  const StageId c(0);
  for (const std::vector<int64_t>& levels : {std::vector<int64_t>{1}, {2}, {3}, {4}, {6}, {8}, {3, 2}}) {
    std::vector<LoopRef> order{{1, 0}, {0, 0}};
    for (int level = 0; level <= std::ssize(levels); ++level) order.push_back({2, level});
    order.push_back({1, 1});
    const Steps steps{step::Tile{c, 1, {8}}, step::Tile{c, 2, levels}, step::Reorder{c, order},
                      step::Mark{c, {1, 1}, LoopKind::Vector}, step::Pack{c, TensorId(1), LoopRef{1, 0}}};
    for (const Engine engine : {Engine::Interpreter, Engine::Compiled})
      EXPECT_TRUE(computes_the_same(dag, steps, engine));
  }
}

}  // namespace
}  // namespace tilesmith::test
