// The errors that resources/docs/accuracy.md states, over every exponent of float32 and against the C library's
// doubles.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include "conformance/node_cases.h"
#include "conformance/stored_case.h"

namespace tilesmith::testing {
namespace {

constexpr double kLeastSubnormal = 0x1p-149;

struct Function {
  std::string op;
  double (*exact)(double);
  double relative;
  double absolute = kLeastSubnormal;
  Attributes attributes = {};
  std::vector<float> constants = {};
  double of_input = 0;  // a share of the input's size
};

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double tanh_gelu(double x) {
  return x / (1 + std::exp(-2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
}

std::vector<Function> functions() {
  return {
      {"Exp", std::exp, 6e-7},
      {"Expm1", std::expm1, 4e-7},
      {"Log", std::log, 3e-7},
      {"Log1p", std::log1p, 4e-7},
      {"Tanh", std::tanh, 5e-7},
      {"Erf", std::erf, 5e-7},
      {"Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }, 7e-7, 5e-39},
      {"Swish", [](double x) { return x / (1 + std::exp(-x)); }, 7e-7, 4e-37},
      {"Softplus", softplus, 7e-7},
      {"Softsign", [](double x) { return x / (1 + std::abs(x)); }, 2e-7},
      {"Mish", [](double x) { return x * std::tanh(softplus(x)); }, 7e-7, 1e-43},
      {"Elu", [](double x) { return x < 0 ? std::expm1(x) : x; }, 4e-7},
      {"Celu",
       [](double x) { return x < 0 ? 2 * std::expm1(x / 2) : x; },
       4e-7,
       2 * kLeastSubnormal,
       {{"alpha", 2.0F}}},
      {"Selu", [](double x) { return 1.05070102F * (x < 0 ? 1.67326319F * std::expm1(x) : x); }, 4e-7,
       2 * kLeastSubnormal},
      {"Gelu", tanh_gelu, 2e-5, 4e-38, {{"approximate", "tanh"}}},
      {.op = "Gelu",
       .exact = [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; },
       .relative = 0,
       .of_input = 4e-7},
      {"Pow", [](double x) { return std::pow(x, 3); }, 2e-7, kLeastSubnormal, {}, {3}},
      {"Pow", [](double x) { return std::pow(x, 16); }, 1e-6, kLeastSubnormal, {}, {16}},
      {"Pow", [](double x) { return std::pow(x, -16); }, 2e-6, 3e-39, {}, {-16}},
      {"Pow", [](double x) { return std::pow(x, -0.5); }, 2e-7, kLeastSubnormal, {}, {-0.5F}},
  };
}

// Some hundreds of fractions at each exponent and sign, and the neighbours of each power of two.
std::vector<float> all_exponents() {
  constexpr uint32_t kInfinityBits = 0x7f800000, kStep = 16411;
  std::vector<float> values;
  const auto add = [&](uint32_t bits) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  };
  for (uint32_t bits = 0; bits < kInfinityBits; bits += kStep) add(bits);
  for (uint32_t bits = 1; bits < 1 << 23; bits *= 2) add(bits);
  for (uint32_t bits = 1 << 23; bits < kInfinityBits; bits += 1 << 23) {
    for (const uint32_t near : {bits - 1, bits, bits + 1}) add(near);
  }
  add(kInfinityBits - 1);
  return values;
}

bool is_within_bound(const Function& function, double x, double got) {
  const double want = function.exact(x);
  if (std::isnan(want)) return std::isnan(got);
  const double allowed = function.relative * std::abs(want) + function.absolute + function.of_input * std::abs(x);
  if (std::isinf(got)) return got * want > 0 && std::abs(want) + allowed >= std::numeric_limits<float>::max();
  return std::isfinite(want) && std::abs(got - want) <= allowed;
}

TEST(Accuracy, EachFunctionKeepsItsStatedErrorAtEveryExponent) {
  const std::vector<float> x = all_exponents();
  ModelBuilder model(29);
  const std::string input = model.input("x", {std::ssize(x)});
  for (const Function& function : functions()) {
    std::vector<std::string> operands = {input};
    for (const float constant : function.constants) operands.push_back(model.constant(floats({}, {constant})));
    model.output(model.node(function.op, operands, function.attributes));
  }
  const std::vector<TensorData> results = run_compiled(extract_program(model.import()), {list(x)});
  for (size_t f = 0; const Function& function : functions()) {
    const auto y = results.at(f++).values<float>();
    for (size_t i = 0; i < x.size(); ++i) {
      if (is_within_bound(function, x[i], y[i])) continue;
      ADD_FAILURE() << fmt::format("{}({}) is {}, not {}", function.op, x[i], y[i], function.exact(x[i]));
      break;
    }
  }
}

TEST(Accuracy, IntegerReductionsOverflowOnlyIfTheirResultDoes) {
  constexpr int32_t kMost = std::numeric_limits<int32_t>::max();
  constexpr int64_t kLongest = std::numeric_limits<int64_t>::max();
  const auto ints = [](const std::vector<int32_t>& values) {
    return TensorData::of(DType::Int32, {std::ssize(values)}, values);
  };
  ModelBuilder model(18);
  std::vector<TensorData> inputs, expected;
  const auto add = [&](const std::string& op, const TensorData& x, const TensorData& y) {
    model.output(model.node(op, {model.input(fmt::format("x{}", inputs.size()), x.shape(), x.dtype())}));
    inputs.push_back(x);
    expected.push_back(y);
  };
  add("ReduceMean", ints({kMost, kMost - 10, kMost - 21}), ints({kMost - 11}));
  add("ReduceMean", ints({-kMost, -kMost - 1}), ints({-kMost}));
  add("ReduceMean", integers({kLongest, kLongest - 10, kLongest - 21}), integers({kLongest - 11}));
  add("ReduceMean", integers({9, -1, 0}), integers({2}));
  add("ReduceMean", integers({-9, 1, 0}), integers({-2}));
  add("ReduceMean", integers({2, 2, 2}), integers({2}));
  add("ReduceL2", ints({300000, -400000}), ints({500000}));
  add("ReduceL2", ints({16777217, 0}), ints({16777217}));
  add("ReduceL2", ints({kMost, kMost}), ints({kMost}));
  add("ReduceL2", integers({3'000'000'000'000, 4'000'000'000'000}), integers({5'000'000'000'000}));
  add("ReduceLogSum", ints({kMost, kMost, kMost}), ints({22}));
  add("ReduceLogSumExp", ints({16777217, 0}), ints({16777217}));
  add("ReduceSum", ints({kMost, kMost, -kMost}), ints({kMost}));
  const std::vector<TensorData> results = run_compiled(extract_program(model.import()), inputs);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_EQ(results.at(i).integer_at(0), expected[i].integer_at(0)) << "case " << i;
}

}  // namespace
}  // namespace tilesmith::testing
