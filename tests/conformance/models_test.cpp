// The public models give their expected outputs with default schedules, with tuned ones, and with random ones.
#include <gtest/gtest.h>

#include <algorithm>

#include "base/files.h"
#include "conformance/stored_case.h"
#include "deploy/loaded_model.h"
#include "search/space.h"
#include "session/deployment.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

class PublicModel : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!test_data_folder()) GTEST_SKIP() << "TILESMITH_TEST_DATA is not set";
  }

  static std::filesystem::path folder() { return *test_data_folder() / "models" / GetParam(); }
};

TEST_P(PublicModel, IsRightUntunedAndTuned) {
  constexpr int64_t kSearchedTrials = 8;
  const StoredCase stored(folder());
  const TemporaryFolder scratch;
  const Session session({.store = scratch.path() / "trials.db", .cache = false});
  const ModelPtr model = open_model(folder() / "model.onnx", {.bindings = stored.bindings()});
  const NamedTensors inputs = stored.bindings().values;
  EXPECT_EQ(model_mismatch(run_model(session, *model, inputs), stored.expected()), "") << "untuned";

  TuneControl control;
  const int64_t trials = std::ssize(model->program.tasks) + kSearchedTrials;
  const TuneProgress progress = session.tune({model}, {.trials = trials, .confirm_in_model = false}, control);
  EXPECT_EQ(progress.trials, trials);
  EXPECT_FALSE(std::ranges::any_of(plan_export(session, *model), &Selection::missed));
  EXPECT_EQ(model_mismatch(run_model(session, *model, inputs), stored.expected()), "") << "tuned";
}

// A short run of the tuner leaves most defaults in place, and a long one could choose any of these.
TEST_P(PublicModel, IsRightWithARandomScheduleForEveryTask) {
  const StoredCase stored(folder());
  const Program program = stored.program();
  std::mt19937_64 random(1);
  std::vector<Steps> schedules;
  for (const Task& task : program.tasks) {
    const Space space(task.dag, test_target());
    Result<Candidate> candidate = space.sample(random);
    for (int attempt = 0; !candidate && attempt < 100; ++attempt) candidate = space.sample(random);
    ASSERT_TRUE(candidate.ok()) << task.name << ": " << candidate.reason();
    schedules.push_back(candidate->steps);
  }
  LoadedModel loaded(program, schedules, {.target = test_target()});
  EXPECT_EQ(model_mismatch(loaded.run(stored.inputs(program)), stored.expected()), "");
}

INSTANTIATE_TEST_SUITE_P(All, PublicModel,
                         ::testing::Values("basic_pitch_nmp", "dtln_1", "hand_keypoint_mlp", "light_inception_v1",
                                           "light_resnet50", "light_squeezenet", "mnist_cntk", "ppocr_cls",
                                           "silero_vad_16k_op15", "ultraface_rfb_320", "yunet_n_320",
                                           "yunet_s_dynamic"),
                         [](const auto& model) { return model.param; });

}  // namespace
}  // namespace tilesmith::testing
