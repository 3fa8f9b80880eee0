// Tuning a model whose sizes vary.
#include "compute/varying.h"
#include "session/sized_models.h"
#include "tasks/sized_program.h"
#include "tune/fixture.h"
#include "tune/selection.h"

namespace tilesmith::testing {
namespace {

// Times each run as the fixed program that it is, and notes its sizes.
class SizedMeasurer : public FakeMeasurer {
 public:
  std::vector<SizeValues> timed_at;

  std::vector<std::vector<ModelTiming>> time_models_at(const Program& program,
                                                       const std::vector<std::vector<Steps>>& variants,
                                                       const std::vector<SizeValues>& sizes, double seconds,
                                                       std::stop_token stop, const RivalsAt&) override {
    std::vector<std::vector<ModelTiming>> timings;
    for (const SizeValues& values : sizes) {
      timed_at.push_back(values);
      timings.push_back(time_models(program_at(program, values).program, variants, seconds, stop, {}));
    }
    return timings;
  }
};

class VaryingSizes : public ::testing::Test {
 protected:
  static Program encoder(const std::vector<int64_t>& typical) {
    const ImportOptions options{
        .dims = {{"batch", 1}}, .dim_ranges = {{"length", {1, 4096}}}, .typical = {{"length", typical}}};
    return extract_program(import_onnx(encoder_model(), "encoder", options));
  }
  static int64_t length_of(const Task& task) { return size_variables(task.dag).at(0).typical; }

  TuneProgress run(const TuneOptions& options) { return tune({&program, 1}, store, measurer, options, control); }

  TemporaryFolder folder;
  Store store{folder.path() / "records.db"};
  SizedMeasurer measurer;
  TuneControl control;
  Program program = encoder({1, 4096});
};

TEST_F(VaryingSizes, TheEstimateIsNearTheGeometricMeanOverTheTypicalSizes) {
  const TuneProgress progress = run({.confirm_in_model = false, .task_patience = 1});
  std::map<int64_t, double> ms;
  for (size_t i = 0; i < program.tasks.size(); ++i)
    ms[length_of(program.tasks[i])] += progress.tasks[i].standing.best_ms;
  const double ratio = progress.estimated_ms / std::sqrt(ms.at(1) * ms.at(4096));
  EXPECT_GT(ratio, 0.5);
  EXPECT_LT(ratio, 4);
}

TEST_F(VaryingSizes, ASmallSizeGetsItsShareOfTheTrialsThoughItTakesLittleTime) {
  const TuneProgress progress = run({.trials = 160, .confirm_in_model = false});
  int64_t of_one_row = 0;
  for (size_t i = 0; i < program.tasks.size(); ++i) {
    if (length_of(program.tasks[i]) == 1) of_one_row += progress.tasks[i].new_trials;
  }
  EXPECT_GT(of_one_row, 16);  // by time alone, each of the two would get its default and one short round of 2
  EXPECT_LT(of_one_row, 130);
}

TEST_F(VaryingSizes, AShortBudgetLeavesOutTheTasksThatHardlyCount) {
  program.tasks.back().share *= 1e-4;
  const auto trials_of_last = [&](const TuneOptions& options) { return run(options).tasks.back().new_trials; };
  EXPECT_EQ(trials_of_last({.trials = 6}), 0);
  EXPECT_GT(trials_of_last({.trials = 1000, .task_patience = 1}), 0);
  EXPECT_EQ(trials_of_last({.trials = 2, .only = {program.tasks.back().key}}), 2);
}

TEST_F(VaryingSizes, AWinnerIsConfirmedAndScaledOnlyAtItsOwnSizes) {
  program = encoder({1, 2, 64, 100});
  measurer.factor_in_model = [](const Task&, const Steps&) { return 1.5; };
  run({.trials = 400, .task_patience = 2});
  ASSERT_FALSE(measurer.timed_at.empty());
  for (const Task& task : program.tasks) {
    const Standing standing = store.standing(task.key, platform_of(measurer.machine));
    const double alone_ms = measurer.true_ms(task, steps_of(*store.trial(standing.best)));
    EXPECT_NEAR(standing.best_ms / alone_ms, 1.5, 0.05) << task.name;
  }
}

TEST_F(VaryingSizes, ARegimeTriesWhatWonInAnother) {
  const Task& large = *std::ranges::find(program.tasks, 4096, length_of);
  const Task& small = *std::ranges::find_if(
      program.tasks, [&](const Task& task) { return task.family == large.family && task.key != large.key; });
  run({.trials = 60, .only = {large.key}, .confirm_in_model = false});
  run({.trials = 9, .only = {small.key}, .confirm_in_model = false});
  EXPECT_GT(std::ranges::count(trials_in(store, {.task = small.key}), TrialOrigin::Transfer, &Trial::origin), 0);
}

}  // namespace
}  // namespace tilesmith::testing
