// Branches and loops that a run decides, compiled.
#include <cmath>
#include <thread>

#include "base/cancel.h"
#include "conformance/built_model.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(ControlFlow, AnUntakenBranchIsNeverRun) {
  BuiltModel model(R"((float[3] x, int64[1] i) => (float[1] y) <int64[1] three = {3}, float[1] other = {-1}> {
    inside = Less(i, three)
    y = If(inside) <then_branch = a() => (float[1] found) { found = Gather(x, i) },
                    else_branch = b() => (float[1] given) { given = Identity(other) }> })");
  EXPECT_EQ(model.fault({list({5, 6, 7}), integers({2})}, {list({7})}), "");
  EXPECT_EQ(model.fault({list({5, 6, 7}), integers({9})}, {list({-1})}), "");
  EXPECT_THAT(model.fault({list({5, 6, 7}), integers({-9})}, {list({5})}), HasSubstr("is given -9"));
}

TEST(ControlFlow, BranchesMayDifferInSize) {
  BuiltModel model(R"((bool c, float[2] x) => (float[N] y) {
    z = If(c) <then_branch = a() => (float[4] twice) { twice = Concat<axis = 0>(x, x) },
               else_branch = b() => (float[2] once) { once = Neg(x) }>
    y = Add(z, z) })");
  EXPECT_EQ(model.fault({bools({}, {1}), list({1, 2})}, {list({2, 4, 2, 4})}), "");
  EXPECT_EQ(model.fault({bools({}, {0}), list({1, 2})}, {list({-2, -4})}), "");
}

TEST(ControlFlow, BranchesOfTwoRanksAreRefusedWithTheOptionThatChoosesOne) {
  const ImportedModel model = import_onnx(text_model(R"((bool c, float[2] x) => (float[N] y) {
    y = If(c) <then_branch = a() => (float all) { all = ReduceSum<keepdims = 0>(x) },
               else_branch = b() => (float[2] each) { each = Neg(x) }> })"),
                                          "text");
  EXPECT_THAT(model.unsupported,
              ::testing::ElementsAre(AllOf(HasSubstr("branches that give"), HasSubstr("--const c="))));
}

TEST(ControlFlow, ABranchThatDoesNotFitRefusesOnlyTheRunsThatTakeIt) {
  BuiltModel model(R"((bool c, float[2] x, float[3] w) => (float[2] y) {
    y = If(c) <then_branch = a() => (float[2] misfit) { misfit = Add(x, w) },
               else_branch = b() => (float[2] fit) { fit = Neg(x) }> })");
  EXPECT_THAT(model.refusal({bools({}, {1}), list({1, 2}), list({1, 2, 3})}),
              AllOf(HasSubstr("status 10"), HasSubstr("'misfit'")));
  EXPECT_EQ(model.fault({bools({}, {0}), list({1, 2}), list({1, 2, 3})}, {list({-1, -2})}), "");
}

// Fibonacci's numbers below 20. Each carried value is read after the other has been replaced.
constexpr const char* kFibonacci =
    R"((float a, float b, int64 most, bool go) => (float p_end, float q_end, float[N] seen)
  <float limit = {20}> {
  p_end, q_end, seen = Loop(most, go, a, b) <body = step(int64 i, bool on, float p, float q) =>
                                                        (bool more, float sum, float shifted, float old) {
    sum = Add(p, q)
    shifted = Identity(p)
    old = Identity(q)
    more = Less(sum, limit) }> })";

TEST(ControlFlow, ALoopEndsAtItsLimitOrItsConditionAndMayMakeNoTrip) {
  BuiltModel model(kFibonacci);
  const auto inputs = [](int64_t most, uint8_t go) { return Tensors{real(1), real(1), whole(most), bools({}, {go})}; };
  EXPECT_EQ(model.fault(inputs(INT64_MAX, 1), {real(21), real(13), list({1, 1, 2, 3, 5, 8})}), "");
  EXPECT_EQ(model.fault(inputs(3, 1), {real(5), real(3), list({1, 1, 2})}), "");
  for (const Tensors& none : {inputs(0, 1), inputs(-4, 1), inputs(9, 0)}) {
    EXPECT_EQ(model.fault(none, {real(1), real(1), list({})}), "");
  }
}

TEST(ControlFlow, MoreTripsThanTheBoundGetAStatusAndNoShortAnswer) {
  BuiltModel model(kFibonacci, {.bounds = {5}});
  EXPECT_THAT(model.refusal({real(1), real(1), whole(6), bools({}, {1})}),
              AllOf(HasSubstr("status 12"), HasSubstr("bound of 5"), HasSubstr("--bound p_end=N")));
  EXPECT_EQ(model.fault({real(1), real(1), whole(5), bools({}, {1})}, {real(13), real(8), list({1, 1, 2, 3, 5})}), "");
}

TEST(ControlFlow, NoBoundLimitsALoopThatCollectsNothing) {
  BuiltModel model(R"((int64 n) => (int64 total) <int64 zero = {0}> {
    total = Loop(n, none, zero) <body = step(int64 i, bool on, int64 sum) => (bool more, int64 next) {
      more = Identity(on)
      next = Add(sum, i) }> })");
  EXPECT_EQ(model.fault({whole(100000)}, {whole(int64_t{99999} * 100000 / 2)}), "");
}

TEST(ControlFlow, ALoopThatDoesNotEndCanBeCancelled) {
  const Program program = program_of(R"((float x) => (float y) <bool yes = {1}, float zero = {0}> {
    y = Loop(none, yes, x) <body = step(int64 i, bool on, float v) => (bool more, float next) {
      next = Neg(v)
      more = Equal(v, zero) }> })");
  std::stop_source source;
  LoadedModel loaded(program, default_schedules(program), {.target = test_target(), .stop = source.get_token()});
  EXPECT_EQ(loaded.run({real(2)}).front(), real(-2));
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    source.request_stop();
  });
  EXPECT_THROW(loaded.run({real(0)}), Cancelled);
}

TEST(ControlFlow, LoopsAndBranchesNest) {
  BuiltModel model(R"((int64 n) => (int64 total, int64[N] totals) <int64 zero = {0}, int64 two = {2}, bool yes = {1}> {
    total, totals = Loop(n, yes, zero) <body = outer(int64 i, bool on, int64 sum) => (bool more, int64 next, int64 seen) {
      more = Identity(on)
      next = Loop(i, yes, sum) <body = inner(int64 j, bool still, int64 part) => (bool again, int64 grown) {
        again = Identity(still)
        rest = Mod(part, two)
        even = Equal(rest, zero)
        grown = If(even) <then_branch = a() => (int64 u) { u = Add(part, i) },
                          else_branch = b() => (int64 v) { v = Add(part, j) }> }>
      seen = Identity(next) }> })");
  int64_t total = 0;
  Ints totals;
  for (int64_t i = 0; i < 7; ++i) {
    for (int64_t j = 0; j < i; ++j) total += total % 2 == 0 ? i : j;
    totals.push_back(total);
  }
  EXPECT_EQ(model.fault({whole(7)}, {whole(total), integers(totals)}), "");
}

TEST(ControlFlow, ACarriedValueMayGrowUpToTheBound) {
  BuiltModel model(R"((float[1] x, int64 n) => (float[N] y) {
    y = Loop(n, none, x) <body = step(int64 i, bool on, float[K] so_far) => (bool more, float[L] longer) {
      more = Identity(on)
      sum = ReduceSum(so_far)
      longer = Concat<axis = 0>(so_far, sum) }> })",
                   {.bounds = {5}});
  EXPECT_EQ(model.fault({list({1}), whole(4)}, {list({1, 1, 2, 4, 8})}), "");
  EXPECT_EQ(model.fault({list({1}), whole(0)}, {list({1})}), "");
  EXPECT_THAT(model.refusal({list({1}), whole(5)}), HasSubstr("status 12"));
}

TEST(ControlFlow, AScanTakesAnyAxisInEitherDirectionAtEachLength) {
  BuiltModel model(R"((float[2] start, float[2, n] x) => (float[2] end, float[2, n] sums) {
    end, sums = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                                scan_output_axes = [1], scan_output_directions = [1],
                                body = step(float[2] sum, float[2] v) => (float[2] next, float[2] seen) {
      next = Add(sum, v)
      seen = Identity(next) }> })",
                   {.dim_ranges = {{"n", {0, 5}}}});
  EXPECT_EQ(model.fault({list({0, 10}), counting({2, 3})}, {list({3, 22}), floats({2, 3}, {3, 3, 2, 22, 19, 15})}), "");
  EXPECT_EQ(model.fault({list({0, 10}), counting({2, 0})}, {list({0, 10}), floats({2, 0}, {})}), "");
}

TEST(ControlFlow, ALoopThatFillsASequenceIsWrittenOut) {
  const Program program = program_of(R"((float[3] x) => (float[3] y) <int64 n = {3}, int64 front = {0}> {
    empty = SequenceEmpty()
    all = Loop(n, none, empty) <body = step(int64 i, bool on, float so_far) => (bool more, float longer) {
      more = Identity(on)
      element = Gather(x, i)
      longer = SequenceInsert(so_far, element, front) }>
    y = ConcatFromSequence<axis = 0, new_axis = 1>(all) })");
  EXPECT_EQ(element_mismatch(evaluate_program(program, {list({1, 2, 3})}), {list({3, 2, 1})}), "");
}

TEST(ControlFlow, ALongRecurrentLayerHasNoMoreCallsThanAShorterOne) {
  const auto layer = [](int64_t steps) {
    return fmt::format(R"((float[{}, 1, 1] x) => (float[T, 2, 1, 1] y)
      <float[2, 1, 1] w = {{1, -1}}, float[2, 1, 1] r = {{0.5, 0.25}}> {{
      y = RNN<hidden_size = 1, direction = "bidirectional">(x, w, r) }})",
                       steps);
  };
  constexpr int64_t kSteps = 1000;
  BuiltModel model(layer(kSteps));
  EXPECT_EQ(model.program().calls.size(), program_of(layer(100)).calls.size());
  EXPECT_EQ(model.program().calls.size(), program_of(layer(100000)).calls.size());
  const TensorData x = random_floats({kSteps, 1, 1}, 1);
  std::vector<float> y(2 * kSteps);
  double forward = 0, backward = 0;
  for (int64_t t = 0; t < kSteps; ++t) {
    y[2 * t] = static_cast<float>(forward = std::tanh(x.real_at(t) + 0.5 * forward));
    y[2 * (kSteps - 1 - t) + 1] = static_cast<float>(backward = std::tanh(0.25 * backward - x.real_at(kSteps - 1 - t)));
  }
  EXPECT_EQ(mismatch(model.loaded().run({x}).front(), floats({kSteps, 2, 1, 1}, y)), "");
}

TEST(ControlFlow, ATaskInALoopIsWeighedByItsTrips) {
  const Program program = program_of(R"((float[8, 8] x) => (float[8, 8] y) <int64 n = {50}> {
    y = Loop(n, none, x) <body = step(int64 i, bool on, float[8, 8] v) => (bool more, float[8, 8] next) {
      more = Identity(on)
      next = MatMul(v, x) }> })");
  const auto product = std::ranges::find_if(program.tasks, [](const Task& task) { return task.dag.has_reduction(); });
  ASSERT_NE(product, program.tasks.end());
  EXPECT_EQ(product->weight, 50);
  EXPECT_NEAR(product->runs(), 50, 1e-6);
}

TEST(ControlFlow, ThePublicCasesAreRightWithTheirInputsAsDataOrFixed) {
  if (!test_data_folder()) GTEST_SKIP() << "TILESMITH_TEST_DATA is not set";
  for (const std::filesystem::path& folder : case_folders(*test_data_folder() / "cases" / "control")) {
    const StoredCase stored(folder);
    for (const bool as_data : {false, true}) {
      ImportOptions options = stored.bindings();
      options.values_are_samples = as_data;
      const ImportedModel model = import_onnx(folder / "model.onnx", options);
      model.require_complete();
      const Program program = extract_program(model);
      EXPECT_EQ(model_mismatch(run_compiled(program, stored.inputs(program)), stored.expected()), "") << stored.name();
    }
  }
}

}  // namespace
}  // namespace tilesmith::testing
