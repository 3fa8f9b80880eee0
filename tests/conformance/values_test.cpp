// What the backend cases leave out: newer operators, older rules, and the edges of each operator's range.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "conformance/node_cases.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

TensorData mapped(const TensorData& x, double (*function)(double)) {
  std::vector<float> y;
  for (const float value : x.values<float>()) y.push_back(static_cast<float>(function(value)));
  return floats(x.shape(), y);
}

TEST(Values, ActivationsHoldOverAWideRange) {
  NodeCases cases(24);
  const TensorData x = list({-1e4F, -100, -20, -3, -0.5F, 0, 1e-3F, 0.7F, 4, 19, 25, 100, 1e4F});
  cases.add("Gelu", {x}, {}, {mapped(x, [](double v) { return v * std::erfc(-v / std::sqrt(2)) / 2; })});
  cases.add(
      "Gelu", {x}, {{"approximate", "tanh"}},
      {mapped(x, [](double v) { return v * (1 + std::tanh(std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v))) / 2; })});
  cases.add("Mish", {x}, {}, {mapped(x, [](double v) { return v * std::tanh(std::log1p(std::exp(v))); })});
  cases.add("Sigmoid", {x}, {}, {mapped(x, [](double v) { return 1 / (1 + std::exp(-v)); })});
  cases.add("Swish", {x}, {{"alpha", 2.0F}}, {mapped(x, [](double v) { return v / (1 + std::exp(-2 * v)); })});
  cases.add("Softplus", {x}, {}, {mapped(x, [](double v) { return v > 50 ? v : std::log1p(std::exp(v)); })});
  cases.add("Elu", {x}, {}, {mapped(x, [](double v) { return v < 0 ? std::expm1(v) : v; })});
  cases.check();
}

TEST(Values, ArithmeticKeepsSignsNansAndWholeNumbers) {
  NodeCases cases(18);
  cases.add("Max", {list({kNan, 1, 2}), list({0, kNan, 3})}, {}, {list({kNan, kNan, 3})});
  cases.add("Relu", {list({kNan, -kInfinity, kInfinity})}, {}, {list({kNan, 0, kInfinity})});
  cases.add("Pow", {list({-2, 3, 0}), fixed(floats({}, {3}))}, {}, {list({-8, 27, 0})});
  cases.add("Pow", {list({-2, 4}), fixed(floats({}, {-2}))}, {}, {list({0.25F, 0.0625F})});
  cases.add("Pow", {integers({3, -1, 2, 0, 0}), integers({39, 101, -1, 0, 64})}, {},
            {integers({4052555153018976267, -1, 0, 1, 0})});
  cases.add("Div", {integers({-7, 7, 1}), integers({2, -2, 0})}, {}, {integers({-3, -3, 0})});
  cases.add("Mod", {integers({-7, 7, -6}), integers({3, -3, 3})}, {}, {integers({2, -2, 0})});
  cases.add("BitwiseXor", {integers({12, -1}), integers({10, 5})}, {}, {integers({6, -6})});
  cases.add("Cast", {list({-1.9F, 0, 2.9F})}, {{"to", number(7)}}, {integers({-1, 0, 2})});
  cases.add("Cast", {list({-0.1F, 0, kNan})}, {{"to", number(9)}}, {bools({3}, {1, 0, 1})});
  cases.add("Cast", {TensorData::of<uint8_t>(DType::UInt8, {2}, {1, 255})}, {{"to", number(1)}}, {list({1, 255})});
  cases.add("Clip", {list({0, 5}), floats({}, {3}), floats({}, {1})}, {}, {list({1, 1})});
  cases.check();
}

TEST(Values, OlderOpsetsFollowTheirOwnRules) {
  NodeCases cases(6);
  cases.add("Add", {counting({2, 2}), list({10, 20})}, {{"broadcast", number(1)}, {"axis", number(0)}},
            {floats({2, 2}, {10, 11, 22, 23})});
  cases.add("PRelu", {floats({1, 2, 2}, {-1, -2, -1, -2}), fixed(list({2, 3}))}, {},
            {floats({1, 2, 2}, {-2, -4, -3, -6})});
  cases.add("Clip", {list({-2, 2})}, {{"max", 1.0F}}, {list({-2, 1})});
  cases.add("TopK", {list({1, 3, 2})}, {{"k", number(2)}}, {list({3, 2}), integers({1, 2})});
  cases.check();
}

TEST(Values, WithdrawnOperatorsStillWork) {
  NodeCases cases(7);
  const Attributes both = {{"alpha", 2.0F}, {"beta", 3.0F}};
  const TensorData x = list({-1, 0.5F});
  cases.add("Affine", {x}, both, {list({1, 4})});
  cases.add("Scale", {x}, {{"scale", 2.0F}}, {list({-2, 1})});
  cases.add("ScaledTanh", {x}, both, {mapped(x, [](double v) { return 2 * std::tanh(3 * v); })});
  cases.add("ParametricSoftplus", {x}, both, {mapped(x, [](double v) { return 2 * std::log1p(std::exp(3 * v)); })});
  cases.add("ImageScaler", {counting({1, 2, 1, 2})}, {{"scale", 2.0F}, {"bias", std::vector<float>{10, 20}}},
            {floats({1, 2, 1, 2}, {10, 12, 24, 26})});
  cases.add("Crop", {counting({1, 1, 3, 4})}, {{"border", Ints{1, 2, 1, 0}}}, {floats({1, 1, 1, 2}, {9, 10})});
  cases.add("ConstantFill", {fixed(integers({1, 2}))}, {{"input_as_shape", number(1)}, {"value", 4.0F}},
            {floats({1, 2}, {4, 4})});
  cases.add("DynamicSlice", {counting({4}), fixed(integers({1})), fixed(integers({-1}))}, {}, {list({1, 2})});
  cases.add("MeanVarianceNormalization", {floats({1, 2, 1, 1}, {10, 30})}, {{"across_channels", number(1)}},
            {floats({1, 2, 1, 1}, {-1, 1})});
  cases.check();
}

TEST(Values, SoftmaxSpansTheTrailingAxesOnlyBeforeOpset13) {
  const TensorData x = mapped(floats({1, 2, 2}, {1, 1, 3, 5}), std::log);
  for (const int opset : {9, 12, 13}) {
    NodeCases cases(opset);
    const Attributes axis = {{"axis", number(1)}};
    const TensorData flat = floats({1, 2, 2}, {0.1F, 0.1F, 0.3F, 0.5F});
    const TensorData along_1 = opset < 13 ? flat : floats({1, 2, 2}, {0.25F, 1 / 6.0F, 0.75F, 5 / 6.0F});
    cases.add("Softmax", {x}, axis, {along_1});
    cases.add("LogSoftmax", {x}, axis, {mapped(along_1, std::log)});
    cases.add("Softmax", {x}, {}, {opset < 13 ? flat : floats({1, 2, 2}, {0.5F, 0.5F, 0.375F, 0.625F})});
    cases.add("Hardmax", {x}, axis, {floats({1, 2, 2}, {0, 0, opset < 13 ? 0.0F : 1.0F, 1})});
    cases.check();
  }
}

TEST(Values, ReductionsTakeNegativeAxesEmptySetsAndInfinities) {
  NodeCases cases(18);
  const Attributes drop = {{"keepdims", number(0)}};
  const Operand last = fixed(integers({-1}));
  cases.add("ReduceMean", {counting({2, 2, 2}), fixed(integers({-1, 0}))}, drop, {list({2.5F, 4.5F})});
  cases.add("ReduceSum", {counting({2, 0}), last}, drop, {list({0, 0})});
  cases.add("ReduceProd", {counting({2, 0}), last}, drop, {list({1, 1})});
  cases.add("ReduceMax", {counting({1, 0}), last}, drop, {list({-kInfinity})});
  cases.add("ReduceSumSquare", {list({2, 3})}, {{"noop_with_empty_axes", number(1)}}, {list({4, 9})});
  cases.add("ReduceLogSumExp", {floats({2, 2}, {1000, 1000, -kInfinity, -kInfinity}), last}, drop,
            {list({1000.6931F, -kInfinity})});
  cases.add("ArgMax", {list({-kInfinity, -kInfinity})}, drop, {longs({}, {0})});
  cases.add("ArgMin", {integers({4, 1, 1, 2})}, {{"select_last_index", number(1)}}, {integers({2})});
  cases.add("CumSum", {floats({2, 3}, {1, 2, 3, 4, 5, 6}), fixed(longs({}, {-1}))},
            {{"exclusive", number(1)}, {"reverse", number(1)}}, {floats({2, 3}, {5, 3, 0, 11, 6, 0})});
  cases.add("CumSum", {longs({2, 2}, {1, 2, 3, 4}), fixed(longs({}, {0}))}, {}, {longs({2, 2}, {1, 2, 4, 6})});
  cases.check();
}

TEST(Values, NormalisationsUseTheRightStatistics) {
  const Attributes exact = {{"epsilon", 0.0F}};
  const Attributes groups = {{"epsilon", 0.0F}, {"num_groups", number(2)}};
  const TensorData channels = floats({1, 4, 1}, {1, 3, 10, 30});
  NodeCases cases(23);
  cases.add("LayerNormalization", {list({100000, 100002}), fixed(list({2, 3}))}, exact, {list({-2, 3})});
  cases.add("RMSNormalization", {list({1, 7}), fixed(list({5, 10}))}, exact, {list({1, 14})});
  cases.add("LpNormalization", {floats({2, 2}, {3, -4, 0, 0})}, {}, {floats({2, 2}, {0.6F, -0.8F, 0, 0})});
  cases.add("GroupNormalization", {channels, fixed(list({1, 2, 3, 4})), fixed(list({0, 0, 0, 1}))}, groups,
            {floats({1, 4, 1}, {-1, 2, -3, 5})});
  // A window of 2 is a channel and the next.
  cases.add("LRN", {floats({1, 2, 1, 1}, {3, 4})},
            {{"size", number(2)}, {"alpha", 2.0F}, {"beta", 0.5F}, {"bias", 0.0F}}, {floats({1, 2, 1, 1}, {0.6F, 1})});
  cases.check();
  NodeCases per_group(18);
  per_group.add("GroupNormalization", {channels, fixed(list({1, 2})), fixed(list({0, 1}))}, groups,
                {floats({1, 4, 1}, {-1, 1, -1, 3})});
  per_group.check();
}

TEST(Values, PadHasEveryModeAndMayCropOrWrapMoreThanOnce) {
  NodeCases cases(19);
  const auto pad = [&](const char* mode, const Ints& pads, const std::vector<float>& expected) {
    cases.add("Pad", {list({1, 2, 3}), fixed(integers(pads))}, {{"mode", mode}}, {list(expected)});
  };
  pad("reflect", {5, 4}, {2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3});
  pad("wrap", {4, 1}, {3, 1, 2, 3, 1, 2, 3, 1});
  pad("edge", {-1, 2}, {2, 3, 3, 3});
  pad("constant", {1, -1}, {0, 1, 2});
  cases.add("Pad", {longs({2, 1}, {1, 2}), fixed(integers({0, 1})), longs({}, {-9}), fixed(integers({-1}))}, {},
            {longs({2, 2}, {1, -9, 2, -9})});
  cases.add("CenterCropPad", {counting({1, 5}), fixed(integers({2, 2}))}, {}, {floats({2, 2}, {1, 2, 0, 0})});
  cases.add("Col2Im", {floats({1, 3, 2}, {1, 10, 2, 20, 3, 30}), fixed(integers({5})), fixed(integers({3}))},
            {{"strides", Ints{2}}}, {floats({1, 1, 5}, {1, 2, 13, 20, 30})});
  cases.check();
}

TEST(Values, NegativeIndicesCountFromTheEnd) {
  NodeCases cases(24);
  const TensorData x = counting({2, 3});
  const Attributes last = {{"axis", number(-1)}};
  cases.add("Gather", {x, integers({-1, 0})}, last, {floats({2, 2}, {2, 0, 5, 3})});
  cases.add("Gather", {x, fixed(integers({-3, 2}))}, last, {floats({2, 2}, {0, 2, 3, 5})});
  cases.add("GatherND", {x, longs({2, 2}, {-1, -3, 0, -1})}, {}, {list({3, 2})});
  cases.add("ScatterND", {x, longs({2, 2}, {-1, -1, 1, 2}), list({9, 7})}, {{"reduction", "max"}},
            {floats({2, 3}, {0, 1, 2, 3, 4, 9})});
  cases.add("TensorScatter", {counting({1, 3, 1}), floats({1, 2, 1}, {8, 9}), integers({2})}, {{"mode", "circular"}},
            {floats({1, 3, 1}, {9, 1, 8})});
  cases.check();
}

TEST(Values, IndicesOutOfRangeStayInsideTheTensor) {
  NodeCases cases(18);
  const TensorData x = list({1, 2, 3});
  const TensorData wild = integers({3, std::numeric_limits<int64_t>::max(), -4, std::numeric_limits<int64_t>::min()});
  cases.add("Gather", {x, wild}, {}, {list({3, 3, 1, 1})});
  cases.add("GatherElements", {x, wild}, {}, {list({3, 3, 1, 1})});
  cases.add("GatherND", {x, wild.reshaped({4, 1})}, {}, {list({3, 3, 1, 1})});
  cases.add("ScatterElements", {x, wild, list({10, 20, 30, 40})}, {{"reduction", "add"}}, {list({71, 2, 33})});
  cases.add("OneHot", {wild, fixed(longs({}, {1})), fixed(list({0, 1}))}, {}, {floats({4, 1}, {0, 0, 0, 0})});
  cases.check();
}

TEST(Values, TopKAgreesWithAStableSort) {
  NodeCases cases(17);
  for (const auto& [n, k] :
       std::vector<std::pair<int64_t, int64_t>>{{1, 1}, {2, 2}, {7, 7}, {16, 5}, {301, 40}, {4, 0}}) {
    const TensorData x = mapped(random_floats({n}, n, -9, 9), std::floor);
    const std::span<const float> values = x.values<float>();
    for (const bool largest : {false, true}) {
      Ints order(n);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, [&](int64_t i) { return largest ? -values[i] : values[i]; });
      order.resize(k);
      std::vector<float> best;
      for (const int64_t i : order) best.push_back(values[i]);
      cases.add("TopK", {x, fixed(integers({k}))}, {{"largest", number(largest)}}, {list(best), integers(order)});
    }
  }
  cases.check();
}

TEST(Values, EinsumTakesDiagonalsEllipsesAndImplicitOutputs) {
  NodeCases cases(17);
  const TensorData a = floats({2, 2}, {1, 2, 3, 4});
  const auto einsum = [&](const char* equation, const std::vector<Operand>& operands, const TensorData& expected) {
    cases.add("Einsum", operands, {{"equation", equation}}, {expected});
  };
  einsum("ii", {a}, floats({}, {5}));
  einsum("ba", {a}, floats({2, 2}, {1, 3, 2, 4}));
  einsum("ij, jk", {a, a}, floats({2, 2}, {7, 10, 15, 22}));
  einsum("...i,...i->...", {a, floats({1, 2}, {1, 10})}, list({21, 43}));
  einsum("i,j,ij->", {list({1, 2}), list({1, 10}), a}, floats({}, {107}));
  einsum("ij,k->ki", {a, list({1, 10})}, floats({2, 2}, {3, 7, 30, 70}));
  cases.check();
}

TEST(Values, EmptyTensorsFlowThrough) {
  NodeCases cases(17);
  const Operand none = fixed(integers({0}));
  cases.add("Slice", {counting({4}), fixed(integers({3})), fixed(integers({1}))}, {}, {counting({0})});
  cases.add("Concat", {counting({0}), counting({2}), fixed(counting({0}))}, {{"axis", number(-1)}}, {counting({2})});
  cases.add("Add", {counting({0, 3}), counting({3})}, {}, {counting({0, 3})});
  cases.add("MatMul", {counting({1, 0}), counting({0, 2})}, {}, {floats({1, 2}, {0, 0})});
  cases.add("Gather", {counting({3}), integers({})}, {}, {counting({0})});
  cases.add("Tile", {counting({3}), none}, {}, {counting({0})});
  cases.add("Pad", {counting({0}), fixed(integers({1, 1}))}, {}, {list({0, 0})});
  cases.add("Reshape", {counting({3, 0}), fixed(integers({0, 5}))}, {{"allowzero", number(1)}}, {counting({0, 5})});
  cases.add("Reshape", {counting({3, 2}), fixed(integers({0, 1, -1}))}, {}, {counting({3, 1, 2})});
  cases.check();
}

TEST(Values, OmittedInputsTakeTheirDefaults) {
  NodeCases cases(17);
  cases.add("Clip", {list({-5, 5}), kOmitted, floats({}, {1})}, {}, {list({-5, 1})});
  cases.add("Slice", {counting({5}), fixed(integers({-1})), fixed(integers({-99})), kOmitted, fixed(integers({-2}))},
            {}, {list({4, 2, 0})});
  cases.add("Gemm", {counting({1, 2}), counting({2, 1}), kOmitted}, {}, {floats({1, 1}, {1})});
  cases.add("Trilu", {counting({2, 2}), kOmitted}, {}, {floats({2, 2}, {0, 1, 0, 3})});
  cases.add("Dropout", {list({1, 2}), kOmitted, kOmitted}, {}, {list({1, 2})});
  cases.check();
}

void expect_refused(const UserError& error, UserError::Kind kind, const std::string& cause) {
  EXPECT_EQ(error.kind(), kind) << error.what();
  EXPECT_THAT(error.what(), HasSubstr(cause));
}

TEST(Refusals, AnAttributeOrValueThatIsNotImplementedIsNamed) {
  const auto kind = UserError::Kind::Unsupported;
  const TensorData x = counting({1, 1, 1});
  expect_refused(refusal_of("Relu", {x}, {{"slope", 1.0F}}), kind, "slope");
  expect_refused(refusal_of("Gelu", {x}, {{"approximate", "sigmoid"}}), kind, "approximate = \"sigmoid\"");
  expect_refused(refusal_of("Resize", {x, kOmitted, fixed(list({1, 1, 2}))}, {{"mode", "area"}}), kind,
                 "mode = \"area\"");
  expect_refused(refusal_of("LpNormalization", {x}, {{"p", number(3)}}), kind, "p = 3");
  expect_refused(refusal_of("RNN", {x, x, x}, {{"activations", std::vector<std::string>{"Gelu"}}}), kind, "Gelu");
  expect_refused(refusal_of("Cast", {x}, {{"to", number(8)}}), kind, "string");
}

TEST(Refusals, AMalformedNodeIsToldWhy) {
  const auto kind = UserError::Kind::Failed;
  const TensorData x = counting({2, 3});
  expect_refused(refusal_of("Add", {x, integers({1})}), kind, "float32 and int64");
  expect_refused(refusal_of("Gather", {x, fixed(integers({2}))}), kind, "index 2 is out of range");
  expect_refused(refusal_of("ReduceSum", {x, fixed(integers({2}))}), kind, "no axis 2");
  expect_refused(refusal_of("TopK", {x, fixed(integers({4}))}), kind, "k is 4");
  expect_refused(refusal_of("Einsum", {x}, {{"equation", "ijk->i"}}), kind, "rank 2");
  expect_refused(refusal_of("Resize", {x, kOmitted, fixed(list({1, -2}))}), kind, "not positive");
  expect_refused(refusal_of("Pad", {x, fixed(integers({1, 1}))}), kind, "2 pads for 2 axes");
}

}  // namespace
}  // namespace tilesmith::testing
