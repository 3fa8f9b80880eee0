// --no-winograd, from the command line to the numbers.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "base/npy.h"
#include "cli/shell.h"
#include "support/models.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;

constexpr int64_t kChannels = 32;
constexpr int64_t kSide = 16;
constexpr int64_t kPoisoned = 5;  // the row and the column of the input's one NaN

class NoWinograd : public Shell {
 protected:
  // A 3x3 convolution with weights of 1, over an image of ones.
  void SetUp() override {
    ModelBuilder model;
    model.input("x", {1, kChannels, kSide + 2, kSide + 2});
    const TensorData weights = floats({kChannels, kChannels, 3, 3}, std::vector<float>(kChannels * kChannels * 9, 1));
    model.output(model.node("Conv", {"x", model.constant(weights)}));
    write_file(path("m.onnx"), model.bytes());
    std::vector<float> image(kChannels * (kSide + 2) * (kSide + 2), 1);
    image[kPoisoned * (kSide + 2) + kPoisoned] = std::numeric_limits<float>::quiet_NaN();
    write_file(path("x.npy"), to_npy(floats({1, kChannels, kSide + 2, kSide + 2}, image)));
  }

  // The outputs that differ from a direct convolution's.
  int64_t spoiled() const {
    const TensorData y = parse_npy(read_file(path("out/output_0.npy")));
    const auto reads_it = [](int64_t position) { return position <= kPoisoned && kPoisoned <= position + 2; };
    int64_t count = 0;
    for (int64_t i = 0; i < y.size(); ++i) {
      count += (reads_it(i % kSide) && reads_it(i / kSide % kSide) ? std::isnan(y.real_at(i))
                                                                   : y.real_at(i) == 9 * kChannels)
                   ? 0
                   : 1;
    }
    return count;
  }
};

TEST_F(NoWinograd, ANanReachesOnlyTheOutputsThatReadIt) {
  const std::string model = " m.onnx --threads 1";
  const std::string running = "tilesmith run" + model + " --input x=x.npy -o out";
  output(running);
  ASSERT_GT(spoiled(), 0) << "the default should be Winograd";
  output(running + " --no-winograd");
  EXPECT_EQ(spoiled(), 0);

  const nlohmann::json tuned = json("tilesmith tune" + model + " --trials 1");
  EXPECT_TRUE(tuned["tasks"][0]["fallback"].is_null());
  EXPECT_THAT(run(running + " --no-winograd").err, HasSubstr("trial 1 uses Winograd, so a default direct schedule"));
  EXPECT_EQ(spoiled(), 0);

  const nlohmann::json direct = json("tilesmith tune" + model + " --trials 1 --no-winograd");
  EXPECT_EQ(direct["tasks"][0]["best_trial"], 2);
  EXPECT_EQ(direct["refusals"].at(0)["step"], "fuse");
  output("tilesmith pin 1");
  for (const std::string& command : {running, "tilesmith check" + model, "tilesmith bench --time 10ms" + model,
                                     "tilesmith export -o export" + model}) {
    const Outcome outcome = run(command + " --no-winograd");
    EXPECT_EQ(outcome.status, 0) << command << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("trial 1 uses Winograd, so the direct trial 2 takes its place")) << command;
  }
  EXPECT_EQ(spoiled(), 0);
}

}  // namespace
}  // namespace tilesmith::testing
