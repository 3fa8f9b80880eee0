#include "graph/size_search.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "graph/builder.h"

namespace tilesmith {
namespace {

using ::testing::ElementsAre;
using ::testing::Optional;

constexpr int64_t kHigh = 11;
const Size kM = Size::of({0, "m", 0, kHigh, 4});
const Size kN = Size::of({1, "n", 0, kHigh, 7});

Size random_size(std::mt19937& random, int depth) {
  if (depth == 0) return Dims{kM, kN, static_cast<int64_t>(random() % 9) - 2}[random() % 3];
  const Size a = random_size(random, depth - 1);
  const Size b = random_size(random, static_cast<int>(random() % depth));
  return Dims{a + b, a - b, a * b, floor_div(a, b), min(a, b), max(a, b)}[random() % 6];
}

Size random_condition(std::mt19937& random) {
  const Size a = random_size(random, 2);
  const Size b = random_size(random, 1);
  return Dims{less(a, b), equal(a, b), 1 - equal(a, b)}[random() % 3];
}

TEST(SizeSearch, ItAgreesWithTryingEverySize) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const Size fact = random_condition(random);
    const Size claim = random_condition(random);
    bool fact_is_met = false, both_are_met = false, claim_follows = true;
    for (int64_t i = 0; i < (kHigh + 1) * (kHigh + 1); ++i) {
      const SizeValues values = {i / (kHigh + 1), i % (kHigh + 1)};
      if (fact.at(values) == 0) continue;
      fact_is_met = true;
      both_are_met |= claim.at(values) == 1;
      claim_follows &= claim.at(values) == 1;
    }
    const std::optional<SizeValues> found = find_sizes({fact, claim}, {4, 7});
    ASSERT_EQ(found.has_value(), both_are_met) << fact.text() << " and " << claim.text();
    if (found) ASSERT_EQ(fact.at(*found) * claim.at(*found), 1);
    if (fact_is_met) ASSERT_EQ(follows(claim, {fact}), claim_follows) << fact.text() << " gives " << claim.text();
  }
}

TEST(SizeSearch, ItFindsRareSizesInWideRanges) {
  const Size a = Size::of({0, "a", 1, 100000, 5});
  const Size b = Size::of({1, "b", 1, 100000, 5});
  EXPECT_THAT(find_sizes({equal(a + b, 77777), equal(a, b * 6)}, {5, 5}), Optional(ElementsAre(66666, 11111)));
}

TEST(SizeSearch, TurningPointsAreGivenOnlyIfTheyAreFew) {
  EXPECT_THAT(turning_points(equal(floor_div(kM, 3), 1), 2), Optional(ElementsAre(3, 6)));
  EXPECT_EQ(turning_points(remainder(kM, 2), 3), std::nullopt);
  EXPECT_EQ(turning_points(less(kM, kN), 3), std::nullopt);
}

TEST(SizeSearch, ABuilderDecidesFromWhatIsAssumedAndRequired) {
  Dataflow flow{.sizes = {.assumed = {less(kM, kN)}}};
  FlowBuilder builder(flow);
  EXPECT_FALSE(builder.decide(equal(kN, 0)));
  EXPECT_EQ(builder.least(kN, kM), kM);
  EXPECT_EQ(builder.unify(kM, kN), std::nullopt);
  EXPECT_THROW(builder.decide(equal(kN, 5)), Undecided);
  builder.unify(remainder(kN, 2), 0);
  EXPECT_FALSE(builder.decide(equal(kN, 5)));
}

}  // namespace
}  // namespace tilesmith
