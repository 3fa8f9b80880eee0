#include "inspect/timing.h"

#include <gmock/gmock.h>

#include <random>

#include "measure/disturbance.h"

namespace tilesmith {
namespace {

TEST(Timing, AnIntervalHoldsTheTrueMedianNineteenTimesInTwenty) {
  std::mt19937_64 random(1);
  std::lognormal_distribution<double> skewed(0, 0.3);  // whose median is 1
  for (const size_t count : {5, 7, 11, 31, 200}) {
    int held = 0;
    for (int experiment = 0; experiment < 1000; ++experiment) {
      std::vector<double> samples(count);
      for (double& sample : samples) sample = skewed(random);
      const Time time = measured_time(samples, 0);
      held += time.low_ms <= 1 && time.high_ms >= 1 ? 1 : 0;
    }
    EXPECT_THAT(held, ::testing::AllOf(::testing::Ge(915), ::testing::Le(995))) << count;
  }
  EXPECT_FALSE(measured_time({1, 2, 3, 4}, 0).has_interval());
}

TEST(Timing, EachBasisIsWordedItsOwnWay) {
  const std::vector<double> samples{0.8, 0.9, 0.88, 0.87, 0.96};
  EXPECT_EQ(brief_text(measured_time(samples, 0)), "880 us");
  EXPECT_EQ(full_text(measured_time(samples, 0)), "880 us (800 us to 960 us), measured");
  EXPECT_EQ(brief_text(corrected_time(2.64, samples)), "*2.64 ms");
  EXPECT_EQ(full_text(corrected_time(2.64, samples)), "2.64 ms (2.40 ms to 2.88 ms), corrected");
  EXPECT_EQ(brief_text(estimated_time(3)), "~3.00 ms");
  EXPECT_EQ(brief_text(Time()), "-");
}

TEST(Timing, ASumRestsOnItsWeakestPart) {
  Time sum;
  add_to(sum, measured_time({1, 2, 2, 2, 3}, 50), 2);
  EXPECT_EQ(sum.basis, Time::Basis::Measured);
  add_to(sum, corrected_time(4, {1, 2, 2, 2, 3}, 70));
  EXPECT_EQ(sum.basis, Time::Basis::Corrected);
  EXPECT_EQ(std::vector({sum.low_ms, sum.ms, sum.high_ms, sum.when}), std::vector({4.0, 8.0, 12.0, 70.0}));
  add_to(sum, estimated_time(1));
  EXPECT_EQ(full_text(sum), "9.00 ms, estimated");
}

TEST(Timing, ARatioWhoseIntervalHoldsOneIsNoDifference) {
  const std::vector<double> ones(5, 1);
  EXPECT_EQ(brief_text(speedup_in_turns({1.3, 1.3, 1.3, 1.3, 1.2}, ones, 0)), "1.30x");
  EXPECT_EQ(brief_text(speedup_in_turns({1.3, 1.3, 1.3, 1.3, 0.99}, ones, 0)), "no difference");
  EXPECT_EQ(brief_text(speedup_in_turns(std::vector<double>(5, 1.001), ones, 0)), "no difference");
  EXPECT_FALSE(speedup_in_turns({9, 9, 9, 9}, ones, 0));
}

TEST(Timing, PercentilesAreSamples) {
  std::vector<double> samples;
  for (int value = 200; value > 0; --value) samples.push_back(value);
  EXPECT_EQ(percentile(samples, 0.99), 198);
  EXPECT_EQ(percentile({4, 1, 2}, 0.99), 4);
}

TEST(Timing, AMachineIsBusyIfOthersHaveItsCoresOrItsSpeedJumps) {
  ModelTiming timing{.turn_seconds = {1, 1.02, 0.99, 5, 1.01, 1, 1.03, 1}, .contention = 0.01};
  EXPECT_FALSE(was_busy(timing));
  timing.contention = 0.4;
  EXPECT_TRUE(was_busy(timing));
  EXPECT_TRUE(was_busy({.turn_seconds = {1, 1, 1, 1, 3, 3, 3, 3}}));
}

}  // namespace
}  // namespace tilesmith
