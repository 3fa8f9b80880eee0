// A sum's error stays small at any length and under any schedule, and cutting it up loses no term.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <random>
#include <ranges>

#include "compiler/harness.h"
#include "schedule/text.h"
#include "search/space.h"

namespace tilesmith::test {
namespace {

const StageId kSum(0);
constexpr float kTenth = 0.1F;  // its roundings all lean one way, so a chain of n of them is wrong by about n / 1e8

struct LongSum {
  const char* name;
  const char* text;  // {0} is the length of the long axis
  double terms;      // for each step of that axis
  double term;       // when every input is kTenth
  double
      tolerance;  // relative. ONNX Runtime is off by 1e-4 or more on these sums, and by 4e-6 to 1e-3 on the products.
};

const LongSum kSums[] = {
    {"rows", "input X[3, {0}]\nY[i] = sum(k) X[i, k]", 1, kTenth, 2e-6},
    {"columns", "input X[{0}, 11]\nY[j] = sum(k) X[k, j]", 1, kTenth, 2e-6},
    {"pixels", "input X[{0}, 3, 2, 5]\nY[c] = sum(h, w, d) X[h, w, d, c]", 6, kTenth, 2e-6},
    {"squares", "input X[2, {0}]\nY[i] = sum(k) X[i, k] * X[i, k]", 1, double{kTenth} * kTenth, 2e-6},
    {"product", "input A[3, {0}]\nconst B[{0}, 5]\nC[i, j] = sum(k) A[i, k] * B[k, j]\nD[i, j] = max(C[i, j], -9999)",
     1, double{kTenth} * kTenth, 1.5e-5},
};

void PrintTo(const LongSum& sum, std::ostream* out) { *out << sum.name; }

std::vector<TensorData> filled_inputs(const Dag& dag, float value, std::optional<float> second = std::nullopt) {
  std::vector<TensorData> inputs;
  for (const TensorId id : dag.arguments()) {
    const Tensor& tensor = dag.tensor(id);
    if (tensor.role == Role::Output) continue;
    std::vector<float> values(element_count(tensor.shape), value);
    values[1] = second.value_or(value);
    inputs.push_back(TensorData::of(DType::Float32, tensor.shape, values));
  }
  return inputs;
}

// Tiles of every size in any order, so that a reduction's loops fall inside and outside the register block.
Steps random_steps(const Dag& dag, std::mt19937_64& random) {
  Steps steps;
  const auto propose = [&](const Step& step) {
    steps.push_back(step);
    if (!apply_steps(dag, steps)) steps.pop_back();
  };
  const auto pick = [&](const std::vector<int64_t>& options) { return options[random() % options.size()]; };
  propose(step::Inline{StageId(1), dag.stages[0].store.tensor});
  if (random() % 4 == 0) propose(step::SplitReduction{kSum, static_cast<int>(random() % 3), pick({2, 5, 100})});
  for (const StageId id : std::vector(apply_steps(dag, steps)->order)) {
    const std::vector<Axis> axes = apply_steps(dag, steps)->stage(id).axes;
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
      std::vector<int64_t> sizes{pick({1, 2, 3, 4, 8})};
      if (axes[axis].extent > 100 && random() % 2 == 0) sizes.insert(sizes.begin(), pick({5, 64, 150, 700, 5000}));
      if (random() % 4 != 0) propose(step::Tile{id, axis, sizes});
    }
    std::vector<LoopRef> order;
    for (const Nest nest = apply_steps(dag, steps)->nest(id); const Loop& loop : nest.loops) order.push_back(loop.ref);
    std::ranges::shuffle(order, random);
    std::vector<int> levels(axes.size());
    for (LoopRef& loop : order) loop.level = levels[loop.axis]++;
    propose(step::Reorder{id, order});
    int64_t copies = 1;
    for (const Nest nest = apply_steps(dag, steps)->nest(id); const Loop& loop : nest.loops | std::views::reverse) {
      if (loop.ref == order.back() && random() % 4 != 0) {
        propose(step::Mark{id, loop.ref, LoopKind::Vector});
      } else if (copies * loop.count <= 16 && random() % 3 != 0) {
        propose(step::Mark{id, loop.ref, LoopKind::Unrolled});
        copies *= loop.count;
      }
    }
    propose(step::Mark{id, order.front(), LoopKind::Parallel});
    if (random() % 2 == 0) propose(step::Pack{id, TensorId(1)});
  }
  return steps;
}

testing::AssertionResult is_near(const Dag& dag, const Steps& steps, double expected, double tolerance) {
  const State state = *apply_steps(dag, steps);
  const TensorData sums = run_schedule(state, filled_inputs(dag, kTenth), Engine::Compiled).at(0);
  for (int64_t i = 0; i < sums.size(); ++i) {
    const double error = std::abs(sums.real_at(i) / expected - 1);
    if (!(error <= tolerance)) return testing::AssertionFailure() << "off by " << error << "\n" << to_text(state);
  }
  return testing::AssertionSuccess();
}

class LongSums : public testing::TestWithParam<LongSum> {
 protected:
  static Dag of_length(int64_t length) { return dag_of(fmt::format(fmt::runtime(GetParam().text), length)); }
  // --gtest_repeat tries further seeds.
  static uint64_t next_seed() {
    static uint64_t seed = 0;
    return ++seed;
  }
};

TEST_P(LongSums, KeepTheirDigitsUnderAnySchedule) {
  for (const int64_t length : {100'000, 65'537}) {
    const Dag dag = of_length(length);
    const double expected = static_cast<double>(length) * GetParam().terms * GetParam().term;
    std::mt19937_64 random(next_seed());
    const Space space(dag, host_target());
    std::vector<Steps> schedules{{}, space.default_candidate().steps, space.sample(random)->steps};
    while (schedules.size() < 9) schedules.push_back(random_steps(dag, random));
    for (const Steps& steps : schedules) EXPECT_TRUE(is_near(dag, steps, expected, GetParam().tolerance));
  }
}

TEST_P(LongSums, TakeEachTermOnce) {
  std::mt19937_64 random(next_seed());
  for (int round = 0; round < 16; ++round) {
    const Dag dag = of_length(std::vector{131, 1100, 2311, 4500}[round % 4]);
    ASSERT_TRUE(computes_the_same(dag, random_steps(dag, random), round % 3 ? Engine::Interpreter : Engine::Compiled));
  }
}

INSTANTIATE_TEST_SUITE_P(Sums, LongSums, testing::ValuesIn(kSums), [](const auto& sum) { return sum.param.name; });

// In one chain, a sum of tenths stops growing at 2097152.
TEST(Sums, OfFortyMillionTermsAreRightInRegistersAndThroughMemory) {
  const Dag dag = dag_of("input X[4000, 2]\nY[j] = sum(r < 10000, k) X[k, j]");
  EXPECT_TRUE(is_near(dag, {}, 4e7 * kTenth, 2e-6));
  EXPECT_TRUE(is_near(dag, {step::Reorder{kSum, {{1, 0}, {0, 0}, {2, 0}}}}, 4e7 * kTenth, 2e-6));
}

TEST(Sums, AreCutAtAnUnrolledLoopAndAroundPadding) {
  const Dag row = dag_of("input X[2, 1000]\nY[i] = sum(k) X[i, k]");
  const Steps unrolled{step::Tile{kSum, 1, {300}}, step::Mark{kSum, {1, 1}, LoopKind::Unrolled}};
  EXPECT_TRUE(computes_the_same(row, unrolled, Engine::Interpreter));
  EXPECT_TRUE(is_near(row, unrolled, 1000.0 * kTenth, 2e-6));
  const Dag window = dag_of("input X[400]\nY[i < 9] = sum(r < 331) pad(X[50 * i + r - 170], 0)");
  EXPECT_TRUE(computes_the_same(window, {}, Engine::Interpreter));
  EXPECT_TRUE(computes_the_same(window, {}, Engine::Compiled));
}

TEST(Sums, KeepAnInfinityThatCarriedErrorsWouldMakeANan) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Dag dag = dag_of("input X[9000, 2]\nY[j] = sum(k) X[k, j]");
  for (const Steps& steps : {Steps{}, Steps{step::Reorder{kSum, {{1, 0}, {0, 0}}}}}) {
    const State state = *apply_steps(dag, steps);
    const TensorData sums = run_schedule(state, filled_inputs(dag, 1, -kInfinity), Engine::Compiled).at(0);
    EXPECT_EQ(sums.real_at(0), 9000);
    EXPECT_EQ(sums.real_at(1), -kInfinity);
    EXPECT_EQ(run_schedule(state, filled_inputs(dag, 1e36F), Engine::Compiled).at(0).real_at(0), kInfinity);
  }
}

}  // namespace
}  // namespace tilesmith::test
