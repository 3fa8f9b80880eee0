// The random operators have their distributions, and give new values in each run.
#include <cmath>

#include "conformance/built_model.h"

namespace tilesmith::testing {
namespace {

// The mean of the elements' powers, about a centre.
double moment(const TensorData& x, int power, double centre = 0) {
  double sum = 0;
  for (int64_t i = 0; i < x.size(); ++i) sum += std::pow(x.real_at(i) - centre, power);
  return sum / static_cast<double>(x.size());
}

TEST(RandomOperators, EachHasItsDistributionAndNoRunRepeatsAnother) {
  BuiltModel model(R"((float[100, 200] chances, float[1, 3] logits) =>
                      (float[20000] flat, float[100, 200] bell, float[100, 200] hits, int32[1, 20000] picks) {
    flat = RandomUniform<shape = [20000], low = 2.0, high = 4.0>()
    bell = RandomNormalLike<mean = 1.0, scale = 2.0>(chances)
    hits = Bernoulli(chances)
    picks = Multinomial<sample_size = 20000>(logits) })");
  const Tensors inputs = {floats({100, 200}, std::vector(20000, 0.25F)),
                          floats({1, 3}, {0, -INFINITY, std::log(3.0F)})};
  const Tensors y = model.loaded().run(inputs);
  EXPECT_GE(std::ranges::min(y[0].values<float>()), 2);
  EXPECT_LE(std::ranges::max(y[0].values<float>()), 4);
  EXPECT_NEAR(moment(y[0], 1), 3, 0.02);
  EXPECT_NEAR(moment(y[0], 2, 3), 1.0 / 3, 0.01);
  EXPECT_NEAR(moment(y[1], 1), 1, 0.06);
  EXPECT_NEAR(moment(y[1], 2, 1), 4, 0.2);
  EXPECT_NEAR(moment(y[1], 4, 1), 3 * 16, 5);
  EXPECT_NEAR(moment(y[2], 1), 0.25, 0.015);
  EXPECT_EQ(std::ranges::count(y[3].values<int32_t>(), 1), 0);
  EXPECT_NEAR(moment(y[3], 1), 1.5, 0.03);
  EXPECT_NE(model.loaded().run(inputs)[0], y[0]);
}

}  // namespace
}  // namespace tilesmith::testing
