// Sizes that data decides, compiled once and run at several, with 0 among them.
#include <cmath>

#include "conformance/built_model.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr const char* kMasked =
    R"((float[2, 3] x) => (int64[2, N] places, float sum, float[2, 3] changed, float[3, 3] gram)
  <float zero = {0}, int64 first = {0}> {
  mask = Greater(x, zero)
  places = NonZero(mask)
  pairs = Transpose(places)
  values = GatherND(x, pairs)
  sum = ReduceSum<keepdims = 0>(values)
  negated = Neg(values)
  changed = ScatterND(x, pairs, negated)
  column = Gather<axis = 1>(mask, first)
  rows = Compress<axis = 0>(x, column)
  turned = Transpose(rows)
  gram = MatMul(turned, rows) })";

TEST(DataSizes, WhatFollowsAMaskIsRightAlsoWhenItSelectsNothing) {
  BuiltModel model(kMasked);
  const Tensors some = {longs({2, 3}, {0, 0, 1, 0, 2, 1}), real(8), floats({2, 3}, {-1, -2, -3, -1, -4, 0}),
                        floats({3, 3}, {1, -2, 3, -2, 4, -6, 3, -6, 9})};
  const TensorData negative = floats({2, 3}, {-1, -2, -3, -4, -5, -6});
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(model.fault({floats({2, 3}, {1, -2, 3, -1, 4, 0})}, some), "");
    EXPECT_EQ(model.fault({negative}, {longs({2, 0}, {}), real(0), negative, floats({3, 3}, std::vector<float>(9))}),
              "");
  }
  EXPECT_EQ(model.loaded().check(), std::nullopt);
}

TEST(DataSizes, ABoundOnATensorLowersItsRoomAndMoreDataGetsAStatus) {
  BuiltModel model("(float[4] x) => (int64[1, N] y) { y = NonZero(x) }", {.bounds = {.by_tensor = {{"y", 2}}}});
  EXPECT_EQ(model.program().buffer(model.program().outputs[0]).shape, (Shape{1, 2}));
  EXPECT_THAT(model.refusal({list({1, 0, 2, 3})}), AllOf(HasSubstr("status 12"), HasSubstr("--bound y=N")));
  EXPECT_EQ(model.fault({list({0, NAN, -0.0F, 3})}, {longs({1, 2}, {1, 3})}), "");
}

TEST(DataSizes, UniqueGivesBothOrders) {
  BuiltModel model(R"((float[6] x) => (float[N] y, int64[N] firsts, int64[6] places, int64[N] counts, float[M] seen) {
    y, firsts, places, counts = Unique(x)
    seen = Unique<sorted = 0>(x) })");
  EXPECT_EQ(
      model.fault({list({2, -1, 0, 2, -0.0F, 2})}, {list({-1, 0, 2}), integers({1, 2, 0}), integers({2, 0, 1, 2, 1, 2}),
                                                    integers({1, 2, 3}), list({2, -1, 0})}),
      "");
}

TEST(DataSizes, SuppressionKeepsTheBestOfEachClusterInEachClass) {
  BuiltModel model(
      R"((float[1, 4, 4] boxes, float[1, 2, 4] scores, int64 most, float overlap, float least) => (int64[N, 3] y) {
    y = NonMaxSuppression(boxes, scores, most, overlap, least) })");
  // The second overlaps the first by a half exactly, and the third is the first with its corners swapped.
  const TensorData boxes = floats({1, 4, 4}, {0, 0, 2, 2, 0, 0, 1, 2, 2, 2, 0, 0, 5, 5, 6, 6});
  const TensorData scores = floats({1, 2, 4}, {0.9F, 0.8F, 0.9F, 0.25F, -1, -1, -1, 0.5F});
  const auto inputs = [&](int64_t most, float overlap, float least) {
    return Tensors{boxes, scores, whole(most), real(overlap), real(least)};
  };
  EXPECT_EQ(model.fault(inputs(INT64_MAX, 0.5F, 0.25F), {longs({3, 3}, {0, 0, 0, 0, 0, 1, 0, 1, 3})}), "");
  EXPECT_EQ(model.fault(inputs(2, 0.4F, -2), {longs({4, 3}, {0, 0, 0, 0, 0, 3, 0, 1, 3, 0, 1, 0})}), "");
  EXPECT_EQ(model.fault(inputs(2, 0.4F, 1), {longs({0, 3}, {})}), "");
  EXPECT_THAT(model.refusal(inputs(2, 1.5F, 0)), HasSubstr("status 10"));
}

TEST(DataSizes, ARangeHasItsLengthUpToTheBound) {
  BuiltModel model("(int64 a, int64 b, int64 step) => (int64[N] y) { y = Range(a, b, step) }");
  EXPECT_EQ(model.fault({whole(5), whole(0), whole(-2)}, {integers({5, 3, 1})}), "");
  EXPECT_EQ(model.fault({whole(5), whole(0), whole(2)}, {integers({})}), "");
  EXPECT_EQ(model.loaded().run({whole(0), whole(4096), whole(1)}).front().size(), 4096);
  EXPECT_THAT(model.refusal({whole(0), whole(4097), whole(1)}), AllOf(HasSubstr("status 12"), HasSubstr("4096")));
  EXPECT_THAT(model.refusal({whole(0), whole(1), whole(0)}), HasSubstr("status 10"));
}

TEST(DataSizes, ASliceClampsItsEndsInBothDirections) {
  BuiltModel model(R"((float[5] x, int64[1] a, int64[1] b) => (float[N] forth, float[M] back)
    <int64[1] axis = {0}, int64[1] step = {-2}> {
    forth = Slice(x, a, b)
    back = Slice(x, b, a, axis, step) })");
  const auto inputs = [](int64_t a, int64_t b) { return Tensors{counting({5}), integers({a}), integers({b})}; };
  EXPECT_EQ(model.fault(inputs(1, -1), {list({1, 2, 3}), list({4, 2})}), "");
  EXPECT_EQ(model.fault(inputs(INT64_MIN, INT64_MAX), {counting({5}), list({4, 2, 0})}), "");
  EXPECT_EQ(model.fault(inputs(4, 2), {list({}), list({})}), "");
}

TEST(DataSizes, ShapesAndAmountsComeFromData) {
  BuiltModel model(R"((float[2] x, int64[1] n, int64[2] pads, int64[2] shape) =>
                      (float[A] tiled, float[B] padded, float[C, 2] rows, float[D] zeros, float[E, F] folded) <int64[1] one = {1}> {
    tiled = Tile(x, n)
    padded = Pad(x, pads)
    both = Concat<axis = 0>(n, one)
    rows = Expand(x, both)
    zeros = ConstantOfShape(n)
    folded = Reshape(x, shape) })",
                   {.bounds = {8}});
  const TensorData x = list({1, 2});
  EXPECT_EQ(model.fault({x, integers({2}), integers({1, 2}), integers({-1, 1})},
                        {list({1, 2, 1, 2}), list({0, 1, 2, 0, 0}), floats({2, 2}, {1, 2, 1, 2}), list({0, 0}),
                         x.reshaped({2, 1})}),
            "");
  EXPECT_EQ(model.fault({x, integers({0}), integers({-1, 0}), integers({1, -1})},
                        {list({}), list({2}), floats({0, 2}, {}), list({}), x.reshaped({1, 2})}),
            "");
  EXPECT_THAT(model.refusal({x, integers({9}), integers({0, 0}), integers({1, 2})}), HasSubstr("status 12"));
  EXPECT_THAT(model.refusal({x, integers({-1}), integers({0, 0}), integers({1, 2})}), HasSubstr("status 10"));
  EXPECT_THAT(model.refusal({x, integers({1}), integers({0, 0}), integers({2, 2})}), HasSubstr("'folded'"));
}

TEST(DataSizes, TopKTakesAnyKThatTheAxisHas) {
  BuiltModel model("(float[4] x, int64[1] k) => (float[N] best, int64[N] places) { best, places = TopK(x, k) }");
  const TensorData x = list({3, 9, 1, 5});
  EXPECT_EQ(model.fault({x, integers({3})}, {list({9, 5, 3}), integers({1, 3, 0})}), "");
  EXPECT_EQ(model.fault({x, integers({0})}, {list({}), integers({})}), "");
  EXPECT_THAT(model.refusal({x, integers({5})}), HasSubstr("status 10"));
}

std::string classes(int count) {
  std::string nodes, parts;
  for (int c = 0; c < count; ++c) {
    nodes += fmt::format(
        "c{0} = Constant<value = int64 {{{0}}}>() r{0} = Gather(x, c{0}) m{0} = Greater(r{0}, zero) "
        "k{0} = Compress(r{0}, m{0}) ",
        c);
    parts += fmt::format("{}k{}", c == 0 ? "" : ", ", c);
  }
  return fmt::format("(float[{}, 2] x) => (float[N] y) <float zero = {{0}}> {{ {} y = Concat<axis = 0>({}) }}", count,
                     nodes, parts);
}

TEST(DataSizes, LayersThatDifferOnlyInTheirSizeShareTasks) {
  BuiltModel model(classes(5));
  EXPECT_EQ(model.program().tasks.size(), program_of(classes(40)).tasks.size());
  EXPECT_EQ(model.fault({floats({5, 2}, {0, 0, 1, 2, 0, 3, 0, 0, 4, 0})}, {list({1, 2, 3, 4})}), "");
  EXPECT_EQ(model.fault({floats({5, 2}, std::vector<float>(10))}, {list({})}), "");
}

TEST(DataSizes, BoundsThatMultiplyBeyondReasonAreRefusedWithTheOption) {
  const Bytes model = text_model("(int64[3] shape) => (float[A, B, C] y) { y = ConstantOfShape(shape) }");
  EXPECT_THAT(import_onnx(model, "text").unsupported, ::testing::ElementsAre(HasSubstr("--bound")));
  EXPECT_TRUE(import_onnx(model, "text", {.bounds = {100}}).is_complete());
}

}  // namespace
}  // namespace tilesmith::testing
