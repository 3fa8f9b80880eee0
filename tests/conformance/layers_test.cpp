// Edges of the losses, prefixes, bit packing, sampling and transforms that ONNX's cases do not reach.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "conformance/node_cases.h"
#include "conformance/stored_case.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

TensorData codes(const std::vector<uint8_t>& values) {
  return TensorData::of(DType::UInt8, {std::ssize(values)}, values);
}

TEST(Layers, GiveValuesWorkedOutByHand) {
  NodeCases cases(29);
  // An ignored sample counts for nothing, even where it reads an infinity.
  cases.add("NegativeLogLikelihoodLoss", {floats({2, 2}, {-kInfinity, 0, -1, -3}), integers({-100, 1}), list({1, 2})},
            {{"ignore_index", number(-100)}}, {floats({}, {3})});
  cases.add("CumProd", {integers({2, 3, 4}), fixed(longs({}, {0}))}, {{"exclusive", number(1)}, {"reverse", number(1)}},
            {integers({12, 4, 1})});
  cases.add("LogCumSumExp", {list({-kInfinity, 1000, 1000, kInfinity, kInfinity, kNan, 0})}, {},
            {list({-kInfinity, 1000, 1000 + std::log(2.0F), kInfinity, kInfinity, kNan, kNan})});
  cases.add("Log1p", {list({-1, 1})}, {}, {list({-kInfinity, std::log(2.0F)})});
  cases.add("Expm1", {list({-kInfinity, std::log(3.0F)})}, {}, {list({-1, 2})});
  cases.add("BitCast", {list({1})}, {{"to", number(6)}}, {TensorData::of<int32_t>(DType::Int32, {1}, {0x3F800000})});
  // The first needs its rows swapped, and the second is singular.
  cases.add("Det", {floats({2, 3, 3}, {0, 2, 0, 0, 1, 3, 4, 5, 6, 0, 1, 2, 0, 3, 4, 0, 5, 6})}, {}, {list({24, 0})});
  cases.add("MaxUnpool", {floats({1, 1, 2}, {5, 7}), longs({1, 1, 2}, {1, 2})},
            {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}}, {floats({1, 1, 4}, {0, 5, 7, 0})});
  // The places are pixels -1.5, 1.5 and 5.
  const std::vector<Operand> line = {floats({1, 1, 3}, {1, 2, 4}), floats({1, 3, 1}, {-2.5F, 0.5F, 4})};
  for (const auto& [padding, expected] : std::vector<std::pair<std::string, std::vector<float>>>{
           {"zeros", {0, 3, 0}}, {"border", {1, 3, 4}}, {"reflection", {3, 3, 2}}}) {
    cases.add("GridSample", line, {{"align_corners", number(1)}, {"padding_mode", padding}},
              {floats({1, 1, 3}, expected)});
  }
  cases.add("DeformConv",
            {floats({1, 1, 3}, {1, 2, 4}), floats({1, 1, 2}, {1, 10}), floats({1, 2, 2}, {0.5F, 0, 0, 0.5F})}, {},
            {floats({1, 1, 2}, {21.5F, 22})});
  // A real signal from half of its spectrum.
  cases.add("DFT", {floats({3, 2}, {10, 0, -2, 2, -2, 0})}, {{"inverse", number(1)}, {"onesided", number(1)}},
            {floats({4, 1}, {1, 2, 3, 4})});
  cases.check();
}

TEST(Layers, SmallResultsKeepTheirDigits) {
  ModelBuilder model(29);
  model.output(model.node("Gelu", {model.input("x", {3})}));
  model.output(model.node("LogSoftmax", {model.input("scores", {2, 2})}));
  const std::vector<TensorData> y =
      run_compiled(extract_program(model.import()), {list({-3, -4, -5}), floats({2, 2}, {0, -20, 1, 1})});
  const auto gelu = [](double x) { return static_cast<float>(x * std::erfc(-x / std::sqrt(2)) / 2); };
  EXPECT_EQ(mismatch(y.at(0), list({gelu(-3), gelu(-4), gelu(-5)}), 3e-4, 0), "");
  EXPECT_EQ(mismatch(y.at(1), floats({2, 2}, {-std::exp(-20.0F), -20, -std::log(2.0F), -std::log(2.0F)}), 1e-5, 0), "");
}

TEST(Layers, AGroupOf63BitsIsPackedAcrossWords) {
  const TensorData digits = codes({2, 2, 2, 2, 2, 2, 2, 2, 1, 1});
  const Attributes grouping = {{"radix", number(127)}, {"group_size", number(9)}};
  uint64_t group = 0;
  for (int i = 8; i >= 0; --i) group = group * 127 + digits.integer_at(i);
  std::vector<uint8_t> bytes(16);
  for (int i = 0; i < 8; ++i) bytes[i] = static_cast<uint8_t>((group | uint64_t{1} << 63) >> 8 * i);
  NodeCases cases(29);
  cases.add("Pack", {digits}, grouping, {codes(bytes)});
  cases.add("Unpack", {codes(bytes), fixed(longs({}, {10}))}, grouping, {digits});
  cases.check();
}

TEST(Layers, AFixedPositionOutOfRangeIsRefused) {
  const TensorData x = counting({1, 2});
  EXPECT_THAT(refusal_of("SoftmaxCrossEntropyLoss", {x, fixed(integers({2}))}).what(), HasSubstr("2 is out of range"));
  EXPECT_THAT(refusal_of("GroupedMatMul", {x, counting({3, 2, 1}), fixed(longs({1, 1}, {-1}))}).what(),
              HasSubstr("-1 is out of range"));
}

}  // namespace
}  // namespace tilesmith::testing
