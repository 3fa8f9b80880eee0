// Formulas of sizes that vary, and the kernels and packings that follow from them.
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "compiler/harness.h"
#include "compiler/varying_dags.h"
#include "compute/dag_json.h"
#include "compute/varying.h"
#include "loops/interpreter.h"
#include "loops/lower.h"
#include "search/space.h"

namespace tilesmith::test {
namespace {

const std::vector<SizeVariable> kVariables{{0, "n", 1, 9, 4}, {1, "m", 0, 7, 2}};
const Size kN = Size::of(kVariables[0]);
const Size kM = Size::of(kVariables[1]);

// A formula beside plain arithmetic that computes it.
struct Formula {
  Size size;
  std::function<int64_t(int64_t, int64_t)> value;
};

Formula random_formula(std::mt19937_64& random, int depth) {
  if (depth == 0) {
    const auto constant = static_cast<int64_t>(random() % 9) - 3;
    switch (random() % 3) {
      case 0: return {kN, [](int64_t n, int64_t) { return n; }};
      case 1: return {kM, [](int64_t, int64_t m) { return m; }};
      default: return {constant, [=](int64_t, int64_t) { return constant; }};
    }
  }
  const Formula a = random_formula(random, depth - 1), b = random_formula(random, static_cast<int>(random() % depth));
  const auto with = [&](Size size, auto combine) {
    return Formula{std::move(size),
                   [=](int64_t n, int64_t m) -> int64_t { return combine(a.value(n, m), b.value(n, m)); }};
  };
  const auto quotient = [](int64_t x, int64_t y) {
    return y > 0 ? std::llround(std::floor(static_cast<double>(x) / static_cast<double>(y))) : 0;
  };
  switch (random() % 9) {
    case 0: return with(a.size + b.size, std::plus());
    case 1: return with(a.size - b.size, std::minus());
    case 2: return with(a.size * b.size, std::multiplies());
    case 3: return with(min(a.size, b.size), [](int64_t x, int64_t y) { return std::min(x, y); });
    case 4: return with(max(a.size, b.size), [](int64_t x, int64_t y) { return std::max(x, y); });
    case 5: return with(less(a.size, b.size), std::less());
    case 6: return with(equal(a.size, b.size), std::equal_to());
    default: return with(floor_div(a.size, b.size), quotient);
  }
}

TEST(Sizes, AFormulaHasItsArithmeticsValueAndStaysInItsRange) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 600; ++trial) {
    const auto [size, value] = random_formula(random, 1 + trial % 4);
    const Size again = Size::of(size.steps(), kVariables);
    for (int64_t n = 1; n <= 9; ++n) {
      for (int64_t m = 0; m <= 7; ++m) {
        const int64_t expected = value(n, m);
        ASSERT_EQ(size.at(SizeValues{n, m}), expected) << size.text() << " at " << n << ", " << m;
        ASSERT_EQ(again.at(SizeValues{n, m}), expected) << size.text();
        ASSERT_TRUE(size.low() <= expected && expected <= size.high()) << size.text() << " is " << expected;
      }
    }
  }
}

TEST(Sizes, ShapeArithmeticComesToOneForm) {
  const Size height = Size::of({0, "height", 32, 960, 224});
  EXPECT_EQ(floor_div(floor_div(height - 1, 2), 2) + 1, ceil_div(height, 4));
  EXPECT_EQ(floor_div(kN * (kM + kN) * 384, (kM + kN) * 12), kN * 32);
  EXPECT_EQ(min(kN, INT64_MAX), kN);
  EXPECT_TRUE(always(at_most(floor_div(height - 3, 2) * 2 + 3, height)));
  EXPECT_TRUE(always(at_most(kM, kN * kM)));
  EXPECT_EQ(remainder(height, 32).high(), 31);
  EXPECT_EQ((floor_div(height + 1, 2) * 3 - kM - 1).text(), "3*((height + 1)/2) - m - 1");
  EXPECT_THROW(kN.fixed(), UserError);
}

constexpr const char* kConvolution =
    "input X[{3}, {0}, {1}, 16]\nconst W[160, 16, 3, 3]\n"
    "Y[n, h < {0}, w < {1}, f] = sum(c, r, s) pad(X[n, h + r - 1, w + s - 1, c], 0) * W[f, c, r, s]";
constexpr const char* kProduct = "input A[{3}, {0}, 96]\nconst B[200, 96]\nC[b, i, j] = sum(k) A[b, i, k] * B[j, k]";

TEST(Sizes, AStoredDagKeepsItsFormulasAndItsKeyTellsSizesApart) {
  const Dag open = varying_dag(kConvolution, {50, 60, 1, 4});
  const Dag dag = tuned_at(open, SizeValues{7, 9, 1, 1});
  const Dag read = dag_from_json(dag_to_json(dag));
  EXPECT_EQ(structural_key(read), structural_key(dag));
  EXPECT_EQ(at_bound(read).tensors[0].shape, (Shape{4, 50, 60, 16}));
  EXPECT_NE(structural_key(tuned_at(open, SizeValues{7, 10, 1, 1})), structural_key(dag));
  EXPECT_EQ(structural_key(fixed_at(open, SizeValues{7, 9, 1, 1})),
            structural_key(dag_of(fmt::format(fmt::runtime(kConvolution), 7, 9, 1, 1))));

  nlohmann::json damaged = dag_to_json(dag);
  damaged["sizes"][0]["typical"] = 8;
  EXPECT_THROW(dag_from_json(damaged), UserError);
}

// What the kernel's first prepared buffer holds, with the weights numbered.
Bytes packed_weights(const Dag& dag, const Steps& steps) {
  const ir::Kernel kernel = *lower(dag, steps);
  std::vector<float> weights(element_count(dag.tensors[1].shape));
  std::iota(weights.begin(), weights.end(), 1.0F);
  std::vector<std::span<std::byte>> arguments{{}, std::as_writable_bytes(std::span(weights)), {}};
  std::vector<Bytes> prepared;
  for (const int64_t bytes : kernel.prepared_bytes) arguments.emplace_back(prepared.emplace_back(bytes));
  interpret(kernel.prepare, arguments);
  return prepared.at(0);
}

TEST(Sizes, SharedWeightsHaveOnePackingAtEverySizeAndUnderEveryChoice) {
  std::mt19937_64 random(2);
  for (const char* text : {kProduct, kConvolution}) {
    Dag open = varying_dag(text, {200, 200, 1, 4});
    open.tensors[1].shared = true;
    std::set<Bytes> packings;
    for (const SizeValues& sizes : {SizeValues{1, 1, 1, 1}, {7, 13, 1, 1}, {128, 64, 1, 2}}) {
      const Dag dag = tuned_at(open, sizes);
      const Space space(dag, host_target());
      packings.insert(packed_weights(dag, space.default_candidate().steps));
      packings.insert(packed_weights(dag, space.sample(random)->steps));
    }
    EXPECT_EQ(packings.size(), 1U) << text;
  }
}

}  // namespace
}  // namespace tilesmith::test
