// Where a rewrite's rounding, or a flushed subnormal, would show. Each expected value is worked out by hand.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "conformance/node_cases.h"
#include "conformance/stored_case.h"

namespace tilesmith::testing {
namespace {

using Values = std::vector<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Values each(int count, const std::function<float(float)>& function) {
  Values values;
  for (int i = 0; i < count; ++i) values.push_back(function(static_cast<float>(i)));
  return values;
}

// Graphs side by side in one model.
class Rewrites : public ::testing::Test {
 protected:
  std::string input(const Shape& shape, const Values& values) {
    inputs_.push_back(floats(shape, values));
    return model_.input(fmt::format("in{}", inputs_.size()), shape);
  }
  std::string filled(const Shape& shape, float value) { return input(shape, Values(element_count(shape), value)); }
  std::string constant(const Shape& shape, float value) {
    return model_.constant(floats(shape, Values(element_count(shape), value)));
  }
  std::string node(const std::string& op, const std::vector<std::string>& inputs, const Attributes& attributes = {}) {
    return model_.node(op, inputs, attributes);
  }
  std::string with(const std::string& op, const std::string& x, float number) {
    return node(op, {x, constant({}, number)});
  }
  std::string along_rows(const std::string& op, const std::string& x) {
    return node(op, {x, model_.constant(integers({1}))});
  }
  std::string as_bytes(const std::string& x) { return node("Cast", {x}, {{"to", number(2)}}); }

  // An image for each value of a byte, all of that value.
  std::string flat_images(int64_t channels, int64_t height, int64_t width) {
    const auto size = static_cast<int>(channels * height * width);
    return input({256, channels, height, width},
                 each(256 * size, [&](float i) { return std::floor(i / static_cast<float>(size)); }));
  }

  // One value stands for all.
  void expect(const std::string& label, const std::string& value, const Values& expected, double relative = 0) {
    model_.output(value);
    outputs_.push_back({label, expected, relative});
  }

  void check() {
    for (const bool fuse : {true, false}) {
      const std::vector<TensorData> results = run_compiled(extract_program(model_.import(), {.fuse = fuse}), inputs_);
      for (size_t o = 0; o < outputs_.size(); ++o) {
        const auto& [label, expected, relative] = outputs_[o];
        for (int64_t i = 0; i < results[o].size(); ++i) {
          const double got = results[o].real_at(i), want = expected.at(i * expected.size() / results[o].size());
          if (got == want || (std::isfinite(want) && std::abs(got - want) <= relative * std::abs(want))) continue;
          ADD_FAILURE() << fmt::format("{}{}: element {} is {}, not {}", label, fuse ? "" : ", unfused", i, got, want);
          break;
        }
      }
    }
  }

  ModelBuilder model_{18};

 private:
  struct Output {
    std::string label;
    Values expected;
    double relative;
  };
  std::vector<TensorData> inputs_;
  std::vector<Output> outputs_;
};

// 41 * (1 / 41) is below 1.
TEST_F(Rewrites, AQuotientIsExactBeforeAStepOrAnEdgeAndInAnOutput) {
  const auto one = [&] { return with("Div", filled({16}, 41), 41); };
  expect("acosh", node("Acosh", {one()}), {0});
  expect("acos", node("Acos", {one()}), {0});
  expect("root", node("Sqrt", {with("Sub", one(), 1)}), {0});
  expect("pole", node("Reciprocal", {with("Sub", one(), 1)}), {kInfinity});
  expect("sign", node("Sign", {with("Sub", one(), 1)}), {0});
  expect("exponent", node("Pow", {constant({}, -2), one()}), {-2});
  expect("comparison", with("Less", one(), 1), {0});
  expect("threshold", node("ThresholdedRelu", {node("Neg", {one()})}, {{"alpha", -1.0F}}), {0});
  expect("tie", node("ArgMax", {node("Concat", {one(), filled({1}, 1)}, {{"axis", number(0)}})}), {0});
  expect("through a product", node("Floor", {node("MatMul", {one(), filled({16, 2}, 1)})}), {16});
  const std::string rows = filled({2, 16}, 41);
  expect("output", with("Mul", node("Div", {rows, along_rows("ReduceL2", filled({2, 1}, 41))}), 255), {255});
  expect("share of the largest", node("Div", {rows, along_rows("ReduceMax", rows)}), {1});
  check();
}

TEST_F(Rewrites, AFlatImageKeepsItsBytesThroughAnyBlur) {
  const Values bytes = each(256, [](float i) { return i; });
  const auto blurred = [&](const std::string& x, const Shape& box) {
    return with("Div", node("Conv", {x, constant(box, 1)}),
                static_cast<float>(element_count(box)) / static_cast<float>(box[0]));
  };
  expect("box", as_bytes(blurred(flat_images(1, 3, 3), {1, 1, 3, 3})), bytes);
  expect("box as floats", blurred(flat_images(1, 3, 3), {1, 1, 3, 3}), bytes);
  expect("separable", as_bytes(blurred(blurred(flat_images(1, 7, 9), {1, 1, 1, 9}), {1, 1, 7, 1})), bytes);
  expect("scale first",
         as_bytes(node("MatMul", {with("Div", with("Mul", flat_images(1, 1, 1), 41), 41), constant({1, 3}, 1)})),
         bytes);
  expect("many channels", as_bytes(blurred(filled({1, 32, 18, 18}, 61), {32, 32, 3, 3})), {61});
  expect("one channel, many wide filters",
         node("Floor", {node("Conv", {filled({1, 1, 90, 90}, 61), constant({32, 1, 13, 13}, 1)})}), {61 * 169});
  expect("pool", as_bytes(node("AveragePool", {flat_images(1, 1, 41)}, {{"kernel_shape", Ints{1, 41}}})), bytes);
  expect(
      "padded pool",
      as_bytes(node("AveragePool", {flat_images(1, 7, 7)}, {{"kernel_shape", Ints{7, 7}}, {"pads", Ints{3, 3, 3, 3}}})),
      bytes);
  expect("global pool", as_bytes(node("GlobalAveragePool", {flat_images(1, 1, 41)})), bytes);
  expect("constant pool", as_bytes(node("GlobalAveragePool", {constant({1, 1, 41}, 1)})), {1});
  // Three channels of 7/3 each: the mean of the sums is whole, where the means that they would sum are not.
  const std::string thirds = input({1, 3, 1, 6}, {1, 0, 0, 0, 0, 0, 25, 0, 0, 0, 0, 0, 34, 0, 0, 0, 0, 0});
  expect("pool after a sum",
         node("Floor", {node("AveragePool", {node("Conv", {thirds, constant({1, 3, 1, 1}, 1)})},
                             {{"kernel_shape", Ints{1, 6}}})}),
         {10});
  check();
}

TEST_F(Rewrites, OnlyAProductOfWholeWeightsBeforeAStepKeepsItsSumsExact) {
  const auto product = [&](int64_t columns, float weight) {
    return node("MatMul", {filled({64, 96}, 1), constant({96, columns}, weight)});
  };
  model_.output(node("Floor", {product(96, 1)}));
  model_.output(node("Floor", {product(128, 0.123F)}));
  model_.output(node("Relu", {product(160, 1)}));
  std::vector<bool> exact;
  for (const Task& task : extract_program(model_.import()).tasks) exact.push_back(task.dag.needs_exact_sums);
  EXPECT_EQ(exact, (std::vector{true, false, false}));
}

TEST_F(Rewrites, NoScaleLeavesTheRange) {
  const auto scaled_up = [&](const std::string& x) { return node("Mul", {x, filled({16}, 1)}); };  // not an output
  expect("large divisor", scaled_up(with("Div", filled({16}, 3e38F), 1.5e38F)), {2}, 1e-6);
  expect("small divisor", scaled_up(with("Div", filled({16}, 0x1p-139F), 0x1p-140F)), {2});
  const std::string tiny = filled({1, 16}, 0x1p-140F);
  expect("small statistic", scaled_up(node("Div", {tiny, along_rows("ReduceSum", tiny)})), {0.0625F});
  const auto product = [&](float x, float weight) {
    return node("MatMul", {filled({1, 2}, x), constant({2, 16}, weight)});
  };
  expect("weights overflow", with("Mul", product(1e-30F, 1e30F), 1e30F), {2e30F}, 1e-6);
  expect("large weights", with("Mul", product(1e-30F, 1e38F), 10), {2e9F}, 1e-6);
  expect("weights underflow", with("Div", product(1e38F, 0.3F), 3e38F), {0.2F}, 1e-6);
  const std::string mixed = node("MatMul", {input({1, 2}, {1, 0}), constant({2, 16}, 0.3F)});
  expect("by zero", with("Div", mixed, 0), {kInfinity});
  expect("by infinity", with("Mul", node("MatMul", {input({1, 2}, {1, 0}), constant({2, 16}, 0.3F)}), -kInfinity),
         {-kInfinity});
  expect("product overflows", node("MatMul", {with("Mul", filled({1, 2}, 1e30F), 1e-30F), filled({2, 16}, 1e30F)}),
         {2e30F}, 1e-6);
  expect("rounding by a shift", with("Sub", with("Add", product(1, 1.3F), 0x1.8p23F), 0x1.8p23F), {3});
  check();
}

TEST_F(Rewrites, AGuardSurvivesHoweverSmall) {
  const auto zeros = [&] { return node("MatMul", {filled({2, 4}, 0), model_.weights({4, 16})}); };
  const auto guarded = [&](const std::string& x) { return node("Div", {x, with("Add", x, 1e-38F)}); };
  expect("alone", guarded(filled({16}, 0)), {0});
  expect("after a product", guarded(zeros()), {0});
  const std::string rows = filled({2, 16}, 0);
  expect("on a sum", node("Div", {rows, with("Add", along_rows("ReduceSum", rows), 1e-45F)}), {0});
  expect("before a product", node("MatMul", {guarded(filled({2, 4}, 0)), model_.weights({4, 16})}), {0});
  const std::string divisor = with("Max", zeros(), 1e-40F);
  expect("from another task", node("Div", {zeros(), divisor}), {0});
  expect("a second reader", node("Log", {divisor}), {-92.1034F}, 1e-6);
  const std::string sure = node("Softmax", {input({1, 2}, {0, -200})});
  expect("after a softmax",
         along_rows("ReduceMin", node("Log", {with("Add", node("Sub", {constant({}, 1), sure}), 1e-38F)})),
         {-87.49823F}, 1e-6);
  expect("softplus", node("Log", {node("Softplus", {input({4}, {-17, -30, -60, -90})})}), {-17, -30, -60, -90}, 1e-6);
  check();
}

// What keeps networks fast: with trained weights all is folded and flushed, even before a step.
TEST_F(Rewrites, AnOrdinaryNetworkLosesNone) {
  std::string x = model_.input("x", {1, 8, 6, 6});
  for (const char* activation : {"LeakyRelu", "Elu", "Sigmoid"}) {
    x = node("Conv", {x, model_.weights({8, 8, 1, 1})});
    x = node(activation, {with("Div", node("Add", {x, model_.weights({8, 1, 1})}), 3)});
  }
  x = node("Softmax", {node("Conv", {x, model_.weights({8, 8, 1, 1})})}, {{"axis", number(1)}});
  model_.output(node("ArgMax", {with("Div", node("Conv", {x, model_.weights({8, 8, 1, 1})}), 3)}));
  const Program program = extract_program(model_.import());
  int flushing = 0;
  for (const Call& call : program.calls) {
    flushing += call.keeps_subnormals ? 0 : 1;
    for (const Stage& stage : program.task(call.task).dag.stages) EXPECT_NE(stage.name, "div");
  }
  EXPECT_GE(flushing, 4);
}

TEST_F(Rewrites, AProductBeforeANormalisationIsFlushed) {
  const std::string product = node("MatMul", {model_.input("x", {4, 16}), model_.weights({16, 16})});
  model_.output(node("LayerNormalization", {product, model_.weights({16})}));
  EXPECT_FALSE(extract_program(model_.import()).calls.front().keeps_subnormals);
}

}  // namespace
}  // namespace tilesmith::testing
