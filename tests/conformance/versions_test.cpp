// Where an operator's versions differ, and opsets past the newest. Expected values are worked out from ONNX's text.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "conformance/node_cases.h"
#include "conformance/stored_case.h"
#include "ops/operator.h"

namespace tilesmith::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();

// With queries of zero, Attention averages the values that each query sees.
std::vector<Operand> averaging(int64_t queries, const std::vector<float>& values, std::vector<Operand> rest = {}) {
  const TensorData v = floats({1, 1, std::ssize(values), 1}, values);
  rest.insert(rest.begin(), {floats({1, 1, queries, 1}, std::vector<float>(queries)), v, v});
  return rest;
}

TensorData rows(const std::vector<float>& values) { return floats({1, 1, std::ssize(values), 1}, values); }

TEST(Versions, AMaskOfWidthOneIsBroadcastInOpset23AndPaddedAfterIt) {
  for (const int opset : {23, 24}) {
    const float seen = opset == 23 ? 3 : 1;
    NodeCases cases(opset);
    cases.add("Attention", averaging(2, {1, 2, 6}, {floats({2, 1}, {0, -4})}), {}, {rows({seen, seen})});
    cases.add("Attention", averaging(2, {1, 2, 6}, {bools({2, 1}, {1, 0})}), {}, {rows({seen, 0})});
    cases.add("Attention", averaging(2, {1, 2, 6}, {floats({}, {5})}), {}, {rows({3, 3})});
    cases.check();
  }
}

TEST(Versions, AttentionsWindowsFollowEachQuerysPosition) {
  const auto window = [](int64_t left, int64_t right) {
    return Attributes{{"left_window_size", left}, {"right_window_size", right}};
  };
  NodeCases cases(25);
  cases.add("Attention", averaging(3, {1, 2, 6, 10}), window(1, 1), {rows({1.5F, 3, 6})});
  cases.add("Attention", averaging(2, {1, 2, 6}), window(-1, 0), {rows({1, 1.5F})});
  cases.add("Attention", averaging(2, {1, 2, 6}), window(int64_t{1} << 40, int64_t{1} << 32), {rows({3, 3})});
  cases.add("Attention", averaging(3, {1, 2}), window(0, -1), {rows({1.5F, 2, 0})});
  cases.add("Attention", averaging(1, {1, 2, 6, 10}, {kOmitted, kOmitted, kOmitted, integers({3})}), window(1, 5),
            {rows({4})});
  cases.add("Attention", averaging(1, {10}, {kOmitted, rows({0, 0}), rows({1, 2})}), window(1, 0), {rows({6})});
  cases.check();
}

TEST(Versions, ABoundThatClipLacksIsTheLargestFiniteNumber) {
  const TensorData x = list({kInfinity, -kInfinity, 2});
  NodeCases old(6);
  old.add("Clip", {x}, {{"min", 0.0F}}, {list({kLargest, 0, 2})});
  old.check();
  NodeCases cases(13);
  cases.add("Clip", {x, floats({}, {0})}, {}, {list({kLargest, 0, 2})});
  cases.add("Clip", {x, kOmitted, floats({}, {1})}, {}, {list({1, -kLargest, 1})});
  cases.add("Clip", {x, floats({}, {-kInfinity}), floats({}, {kInfinity})}, {}, {x});
  cases.add("Clip", {TensorData::of<double>(DType::Float64, {2}, {1e300, kInfinity})}, {},
            {TensorData::of<double>(DType::Float64, {2}, {1e300, std::numeric_limits<double>::max()})});
  cases.add("Clip", {TensorData::of<uint16_t>(DType::Float16, {2}, {0x7C00, 0xFC00})}, {},
            {TensorData::of<uint16_t>(DType::Float16, {2}, {0x7BFF, 0xFBFF})});
  cases.add("Clip", {longs({1}, {int64_t{1} << 62})}, {}, {longs({1}, {int64_t{1} << 62})});
  cases.check();
}

TEST(Versions, Opsets26To29ChangeSomeOperators) {
  const auto bytes = [](const std::vector<int8_t>& v) { return TensorData::of(DType::Int8, {std::ssize(v)}, v); };
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  NodeCases cases(29);
  cases.add("Relu", {list({-1, 2})}, {}, {list({0, 2})});
  cases.add("BitShift", {bytes({-8, -8, -8, 8}), bytes({1, 8, -1, 8})}, {{"direction", "RIGHT"}},
            {bytes({-4, -1, -1, 0})});
  cases.add("BitShift", {bytes({1, 3, -1, 1}), bytes({7, 7, 8, -1})}, {{"direction", "LEFT"}},
            {bytes({-128, -128, 0, 0})});
  cases.add("Mod", {list({-5, 5, 3, -3}), list({3, -3, kInfinity, kInfinity})}, {}, {list({1, -1, 3, kInfinity})});
  cases.add("Gemm", {list({1, 2}), counting({2, 3}), list({10})}, {{"transA", number(1)}}, {list({16, 19, 22})});
  cases.add("Gemm", {counting({2, 2, 1}), counting({2, 1})}, {{"transA", number(1)}, {"alpha", 2.0F}},
            {floats({2, 1, 1}, {2, 6})});
  cases.add("MeanVarianceNormalization", {floats({2, 1}, {1, 3})}, {{"axes", Ints{}}, {"epsilon", 3.0F}},
            {floats({2, 1}, {-0.25F, 0.25F})});
  cases.add("SpaceToDepth", {counting({1, 2, 2, 2})}, {{"blocksize", number(2)}, {"mode", "CRD"}},
            {counting({1, 8, 1, 1})});
  cases.add("Range", {fixed(floats({}, {1})), fixed(floats({}, {2})), fixed(floats({}, {0.5F}))},
            {{"stash_type", number(11)}}, {list({1, 1.5F})});
  const Attributes mean = {{"reduction", "mean"}};
  cases.add("ScatterElements", {list({1, 5, kLargest, 1}), integers({0, -4, 2, 3}), list({2, 6, kLargest, kInfinity})},
            mean, {list({3, 5, kLargest, kInfinity})});
  cases.add("ScatterND", {integers({-1, kHuge, 7}), longs({3, 1}, {0, 1, 1}), integers({-2, kHuge, kHuge - 1})}, mean,
            {integers({-2, kHuge - 1, 7})});
  cases.check();
}

TEST(Versions, AZeroRemainderHasTheDivisorsSign) {
  ModelBuilder model(28);
  model.output(model.node("Mod", {model.input("a", {4}), model.input("b", {4})}));
  EXPECT_EQ(run_compiled(extract_program(model.import()), {list({0, -0.0F, 4, -4}), list({-2, 2, -2, 2})}).at(0),
            list({-0.0F, 0, -0.0F, 0}));
}

TEST(Versions, WindowsTransformsAndRegionsKeepTheirOldDefaults) {
  const TensorData x = counting({1, 2, 1, 1});
  NodeCases old(17);
  old.add("HammingWindow", {fixed(longs({}, {2}))}, {}, {list({4.0F / 46, 1})});
  old.add("DFT", {x}, {}, {floats({1, 2, 1, 2}, {1, 0, -1, 0})});
  old.check();
  NodeCases cases(29);
  cases.add("HammingWindow", {fixed(longs({}, {2}))}, {}, {list({0.08F, 1})});
  cases.add("DFT", {x}, {}, {floats({1, 2, 1, 2}, {0, 0, 1, 0})});
  cases.check();
  for (const int opset : {10, 16}) {
    NodeCases regions(opset);
    regions.add("RoiAlign", {counting({1, 1, 1, 4}), floats({1, 4}, {1, 0, 3, 1}), integers({0})},
                {{"sampling_ratio", number(1)}}, {floats({1, 1, 1, 1}, {opset == 10 ? 2 : 1.5F})});
    regions.check();
  }
}

std::vector<std::string> unsupported_in(int opset, const std::string& op, const std::vector<Operand>& operands,
                                        const Attributes& attributes = {}) {
  NodeCases cases(opset);
  cases.add(op, operands, attributes, {TensorData()});
  return cases.import().unsupported;
}

TEST(Versions, AnOldNodeThatAsksForTrainingIsRefused) {
  const TensorData x = counting({2, 1});
  const TensorData one = list({1});
  EXPECT_THAT(unsupported_in(6, "Dropout", {x}, {{"is_test", number(0)}}), ElementsAre(HasSubstr("is_test = 0")));
  EXPECT_THAT(unsupported_in(6, "Dropout", {x}, {{"is_test", number(1)}}), IsEmpty());
  EXPECT_THAT(unsupported_in(6, "BatchNormalization", {x, one, one, one, one}, {{"is_test", number(0)}}),
              ElementsAre(HasSubstr("training")));
}

TEST(NewerOpsets, OpenWithAWarningUnlessANodeHasSomethingNew) {
  const TensorData x = list({-1, 2});
  const int newer = kNewestOpset + 1;
  NodeCases known(kNewestOpset);
  known.add("Relu", {x}, {}, {x});
  EXPECT_THAT(known.import().notices, IsEmpty());
  NodeCases cases(newer);
  cases.add("Relu", {x}, {}, {list({0, 2})});
  cases.add("Clip", {x, kOmitted, floats({}, {1})}, {}, {list({-1, 1})});
  EXPECT_THAT(cases.import().notices, ElementsAre(HasSubstr(fmt::format("warning: opset {} is newer", newer))));
  cases.check();
  EXPECT_THAT(unsupported_in(newer, "Unheard", {x}), ElementsAre(HasSubstr("Unheard")));
  EXPECT_THAT(unsupported_in(newer, "Relu", {x}, {{"slope", 1.0F}}), ElementsAre(HasSubstr("the attribute slope")));
  EXPECT_THAT(unsupported_in(newer, "Relu", {x, x}), ElementsAre(HasSubstr("its input 2")));
}

}  // namespace
}  // namespace tilesmith::testing
