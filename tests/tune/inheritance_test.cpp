// What an older revision's trials still do for a task, and for a task whose formula has changed.
#include "tune/inheritance.h"

#include "records/database.h"
#include "tasks/workload_text.h"
#include "tune/fixture.h"
#include "tune/manual.h"
#include "tune/selection.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;
using Source = Selection::Source;

const std::string kProduct = "input A[96, 64]\nconst B[64, 200]\nC[i, j] = sum(k) A[i, k] * B[k, j]\n";
const std::string kFirstFormula = kProduct + "Y[i, j] = C[i, j] * 0.25";

Program layer(const std::string& formulas, const std::vector<std::string>& ops = {"MatMul", "Div"}) {
  Workload workload = parse_workload(formulas, "layer");
  workload.ops = ops;
  return workload_program("test", {workload});
}

class Inheriting : public TuneFixture {
 protected:
  // Tunes, and pins a loser if asked to. Then all that the store holds becomes the work of revision 1.
  void tune_the_ancestor(bool pin = false, int64_t trials = 40) {
    run({.trials = trials});
    best = *store.trial(standing().best);
    for (const Trial& trial : trials_in(store)) {
      if (pin && trial.id != best.id && !trial.choices.empty()) pinned = trial;
    }
    if (pin) store.pin(pinned.id);
    store.transaction([&] { store.database().execute("UPDATE platforms SET revision = 1"); });
  }
  Selection select() const { return select_schedules(program, measurer.machine, store)[0]; }
  std::vector<Trial> new_trials() const { return trials_in(store, {.platform = platform_of(measurer.machine)}); }

  void SetUp() override { program = layer(kFirstFormula); }
  Trial best;
  Trial pinned;
};

TEST_F(Inheriting, AnOlderBestCountsAsTunedOnItsOwnMachineOnly) {
  tune_the_ancestor();
  ASSERT_FALSE(best.choices.empty());
  EXPECT_EQ(select().source, Source::Tuned);
  EXPECT_EQ(select().steps, steps_of(best));
  EXPECT_TRUE(select().searched && select().inherited);
  EXPECT_EQ(select().note, fmt::format("from trial {} of compiler revision 1", best.id.value));
  measurer.machine.threads = 4;
  EXPECT_EQ(select().source, Source::Default);
}

TEST_F(Inheriting, TheNextRunTimesThePinThenTheBestThenTheDefaultAndEachOnlyOnce) {
  tune_the_ancestor(true);
  for (int call = 0; call < 3; ++call) {
    EXPECT_EQ(select().source, Source::Pinned);
    EXPECT_EQ(select().steps, steps_of(pinned));
    run({.trials = 1});
  }
  run({.trials = 16});
  const std::vector<Trial> trials = new_trials();
  EXPECT_EQ(trials.at(0).steps, pinned.steps);
  EXPECT_EQ(trials.at(1).steps, best.steps);
  EXPECT_EQ(trials.at(1).choices, best.choices);
  EXPECT_EQ(trials.at(2).origin, TrialOrigin::Default);
  EXPECT_EQ(std::ranges::count(trials, best.steps, &Trial::steps), 1);
  EXPECT_EQ(standing().pinned, trials[0].id);
  EXPECT_LE(standing().best_ms, trials[1].ms);
  EXPECT_FALSE(select().inherited);
}

TEST_F(Inheriting, APinThatWasLiftedStaysLiftedAndAnOlderTrialCanBePinnedAgain) {
  tune_the_ancestor(true);
  run({.trials = 4});
  unpin_task(store, best.task, platform_of(measurer.machine));
  run({.trials = 4});
  EXPECT_EQ(select().source, Source::Tuned);

  pin_trial(store, standing().default_trial);
  pin_trial(store, pinned.id);
  EXPECT_EQ(select().source, Source::Pinned);
  EXPECT_EQ(select().trial, pinned.id);
  run({.trials = 1});
  EXPECT_EQ(select().trial, new_trials().at(0).id);
}

TEST_F(Inheriting, AnOlderScheduleThatFailsNowIsGivenUp) {
  tune_the_ancestor(true);
  measurer.status = [&](const Subject&, const Steps& steps) {
    return steps == steps_of(pinned) ? Measurement::Status::WrongAnswer : Measurement::Status::Ok;
  };
  run({.trials = 3});
  EXPECT_EQ(select().source, Source::Tuned);
  EXPECT_EQ(select().steps, steps_of(best));
}

TEST_F(Inheriting, MeasuringByHandDoesNotHideTheOlderBest) {
  tune_the_ancestor();
  ASSERT_TRUE(measure_schedule(program.tasks[0], {}, store, measurer).ok());
  EXPECT_EQ(select().steps, steps_of(best));
  EXPECT_FALSE(select().inherited);
}

TEST_F(Inheriting, ATaskWhoseFormulaChangedGetsItsPredecessorsSchedules) {
  tune_the_ancestor(true);
  program = layer(kProduct + "Y[i, j] = C[i, j] / 4");
  ASSERT_NE(program.tasks[0].key, best.task);
  EXPECT_EQ(select().source, Source::Pinned);
  EXPECT_EQ(select().steps, steps_of(pinned));
  EXPECT_THAT(select().note, HasSubstr("another formula"));
  run({.trials = 3});
  EXPECT_EQ(new_trials().at(1).steps, best.steps);
  unpin_task(store, program.tasks[0].key, platform_of(measurer.machine));
  run({.trials = 1});
  EXPECT_EQ(select().source, Source::Tuned);
}

TEST_F(Inheriting, WithOtherStagesItGetsThePredecessorsChoices) {
  tune_the_ancestor();
  program = layer(kProduct + "H[i, j] = C[i, j] / 2\nY[i, j] = H[i, j] / 2");
  const Space space(program.tasks[0].dag, measurer.machine);
  EXPECT_EQ(select().source, Source::Tuned);
  EXPECT_EQ(select().steps, space.realize(read_choices(best.choices))->steps);
  EXPECT_NE(select().steps, space.default_candidate().steps);
}

TEST_F(Inheriting, AnotherLayerIsNoPredecessor) {
  tune_the_ancestor();
  const std::string shorter_sum = "input A[96, 64]\nconst B[32, 200]\nC[i, j] = sum(k < 32) A[i, k] * B[k, j]\n";
  for (const Program& other : {layer(kProduct + "Y[i, j] = max(C[i, j], 0)", {"MatMul", "Relu"}),
                               layer(shorter_sum + "Y[i, j] = C[i, j] * 0.25")}) {
    program = other;
    EXPECT_EQ(select().source, Source::Default);
  }
}

TEST_F(Inheriting, ThisRevisionsTasksHaveNoHeirs) {
  run({.trials = 20});
  program = layer(kProduct + "Y[i, j] = C[i, j] * 0.5");
  EXPECT_EQ(select().source, Source::Default);
}

TEST_F(Inheriting, ADefaultThatWasOnlyTimedIsNotCalledSearched) {
  tune_the_ancestor(false, 1);
  for (int call = 0; call < 2; ++call) {
    EXPECT_EQ(select().source, Source::Tuned);
    EXPECT_EQ(status_of(select()), ScheduleStatus::TimedDefault);
    EXPECT_THAT(select().note, HasSubstr("only its default schedule was timed"));
    run({.trials = 1});
  }
  EXPECT_EQ(status_of(select()), ScheduleStatus::Tuned);
}

}  // namespace
}  // namespace tilesmith::testing
