// Normalisations of rows whose mean dwarfs their spread, against the same formula in double precision.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "conformance/node_cases.h"

namespace tilesmith::testing {
namespace {

constexpr int64_t kWidth = 768;
constexpr float kEpsilon = 1e-12F;
constexpr int64_t kRows = 6;

// Flat rows, rows with a large mean that float32 holds exactly, and one whose first value is an outlier.
TensorData hard_rows(Shape shape) {
  std::vector<float> values;
  for (const float flat : {0.1F, -1234.567F, 3e30F}) values.insert(values.end(), kWidth, flat);
  for (const float mean : {10000.123F, -700000.3F}) {
    for (int64_t i = 0; i < kWidth; ++i) values.push_back(mean + static_cast<float>(i * 7 % 3 - 1) / 4);
  }
  for (int64_t i = 0; i < kWidth; ++i) values.push_back(i == 0 ? 1e4F : static_cast<float>(i % 5) / 10);
  return floats(std::move(shape), values);
}

TensorData normalized(const TensorData& x) {
  std::vector<float> y;
  for (int64_t first = 0; first < x.size(); first += kWidth) {
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < kWidth; ++i) sum += x.real_at(first + i);
    const double mean = sum / kWidth;
    for (int64_t i = 0; i < kWidth; ++i) squares += std::pow(x.real_at(first + i) - mean, 2);
    for (int64_t i = 0; i < kWidth; ++i)
      y.push_back(static_cast<float>((x.real_at(first + i) - mean) / std::sqrt(squares / kWidth + kEpsilon)));
  }
  return floats(x.shape(), y);
}

Operand all(int64_t count, float value) { return fixed(list(std::vector<float>(count, value))); }

TEST(Normalization, OfAFlatRowIsZeroAndALargeMeanCostsNoDigits) {
  NodeCases cases(21);
  const TensorData rows = hard_rows({kRows, kWidth}), images = hard_rows({1, kRows, 24, 32});
  const TensorData groups = hard_rows({1, 2 * kRows, 12, 32});
  cases.add("LayerNormalization", {rows, all(kWidth, 1)}, {{"epsilon", kEpsilon}}, {normalized(rows)});
  cases.add("LayerNormalization", {fixed(rows), all(kWidth, 1)}, {{"epsilon", kEpsilon}}, {normalized(rows)});
  cases.add("InstanceNormalization", {images, all(kRows, 1), all(kRows, 0)}, {{"epsilon", kEpsilon}},
            {normalized(images)});
  cases.add("GroupNormalization", {groups, all(2 * kRows, 1), all(2 * kRows, 0)},
            {{"epsilon", kEpsilon}, {"num_groups", number(kRows)}}, {normalized(groups)});
  cases.add("MeanVarianceNormalization", {images}, {}, {normalized(images)});
  cases.check();
}

TEST(Normalization, InPiecesIsAsExactFusedOrNot) {
  ModelBuilder model(17);
  const std::string x = model.input("x", {kRows, kWidth});
  const auto mean = [&](const std::string& of) { return model.node("ReduceMean", {of}, {{"axes", Ints{-1}}}); };
  const std::string centred = model.node("Sub", {x, mean(x)});
  const std::string variance = mean(model.node("Pow", {centred, model.constant(floats({}, {2}))}));
  const std::string guarded = model.node("Add", {variance, model.constant(floats({}, {kEpsilon}))});
  model.output(model.node("Div", {centred, model.node("Sqrt", {guarded})}));
  const TensorData rows = hard_rows({kRows, kWidth});
  for (const bool fuse : {true, false})
    EXPECT_EQ(mismatch(model.run({rows}, {.fuse = fuse}).at(0), normalized(rows)), "") << fuse;
}

TEST(Normalization, AMeanThatIsSubtractedKeepsAnInfinityAndIgnoresWhereAnOutlierIs) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  ModelBuilder model(17);
  const std::string x = model.input("x", {3, 4});
  const std::string mean = model.node("ReduceMean", {x}, {{"axes", Ints{1}}});
  model.output(mean);
  model.output(model.node("Sub", {x, mean}));
  const TensorData rows = floats({3, 4}, {kInfinity, 1, kInfinity, 1, 1e8F, -1e8F, 1, 3, 1, -1, 1e8F, -1e8F});
  EXPECT_EQ(mismatch(model.run({rows}).at(0), floats({3, 1}, {kInfinity, 1, 0})), "");
}

}  // namespace
}  // namespace tilesmith::testing
