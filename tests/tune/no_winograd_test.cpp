// With Winograd turned off nothing uses it, and what the store holds for those who do use it stays as it was.
#include <algorithm>

#include "records/database.h"
#include "schedule/winograd.h"
#include "search/space.h"
#include "tune/direct_standing.h"
#include "tune/fixture.h"
#include "tune/selection.h"

namespace tilesmith::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using Source = Selection::Source;

class NoWinograd : public TuneFixture {
 protected:
  NoWinograd() {
    program = program_of({{"conv2d(1,28,28,64,64,3,pad=1,const=W)", 2}});
    measurer.factor_in_model = [this](const Task&, const Steps& steps) {
      ran_in_model = ran_in_model || uses_winograd(steps);
      return 1.0;
    };
  }

  Selection select(bool winograd, bool borrow = false) const {
    return select_schedules(program, measurer.machine, store, borrow, winograd)[0];
  }
  TrialId tune_with_winograd() {
    run({.trials = 12, .confirm_in_model = false});
    EXPECT_TRUE(uses_winograd(*store.trial(standing().best)));
    return standing().best;
  }
  TuneProgress tune_directly(int64_t trials) {
    const TuneProgress progress = run({.trials = trials, .winograd = false},
                                      {.on_message = [&](const std::string& line) { log.push_back(line); }});
    EXPECT_EQ(progress.trials, trials);
    for (const Trial& trial : trials_in(store, {.run = progress.run})) EXPECT_FALSE(uses_winograd(trial));
    EXPECT_FALSE(ran_in_model);
    return progress;
  }
  Trial fastest_direct() const {
    std::vector<Trial> trials = trials_in(store);
    std::erase_if(trials, [](const Trial& trial) { return trial.steps.find("winograd") != std::string::npos; });
    return std::ranges::min(trials, {}, &Trial::ms);
  }

  std::vector<std::string> log;
  bool ran_in_model = false;
};

TEST_F(NoWinograd, TheDefaultAndTheSearchAreDirect) {
  EXPECT_TRUE(uses_winograd(select(true).steps));
  EXPECT_FALSE(uses_winograd(select(false).steps));
  tune_directly(30);
  EXPECT_GT(measurer.models_timed, 0);
  EXPECT_EQ(select(false).trial, standing().best);
  EXPECT_FALSE(select(false).passed_over.valid());

  // A later run that allows Winograd starts with its own default.
  const TuneProgress later = run({.trials = 1});
  EXPECT_TRUE(uses_winograd(trials_in(store, {.run = later.run}).at(0)));
}

TEST_F(NoWinograd, NorHasATaskWhoseSumsMustBeExact) {
  const TrialId winner = tune_with_winograd();
  program.tasks[0].dag.needs_exact_sums = true;
  EXPECT_FALSE(uses_winograd(select(true).steps));
  EXPECT_EQ(select(true).passed_over, winner);
  EXPECT_THAT(select(true).note, HasSubstr("exact sums"));
  for (const Trial& trial : trials_in(store, {.run = run({.trials = 12}).run})) EXPECT_FALSE(uses_winograd(trial));
  EXPECT_FALSE(ran_in_model);
}

TEST_F(NoWinograd, AStoredBestGivesWayToTheBestDirectTrialAndIsKept) {
  const TrialId winner = tune_with_winograd();
  const TuneProgress progress = tune_directly(30);
  EXPECT_THAT(log, Contains(HasSubstr(fmt::format("trial {} is passed over", winner.value))));
  const Trial direct = fastest_direct();
  ASSERT_GT(direct.ms, store.trial(winner)->ms);
  EXPECT_EQ(progress.tasks[0].standing.best, direct.id);
  EXPECT_DOUBLE_EQ(progress.estimated_ms, 2 * direct.ms);
  EXPECT_LT(progress.estimated_ms, progress.default_ms);

  EXPECT_EQ(select(false).source, Source::Tuned);
  EXPECT_EQ(select(false).trial, direct.id);
  EXPECT_EQ(select(false).passed_over, winner);
  EXPECT_THAT(select(false).note, HasSubstr("its best trial uses Winograd"));
  EXPECT_EQ(select(true).trial, winner);
}

TEST_F(NoWinograd, TheFirstDirectTrialIsOnTheScaleOfTheOthers) {
  run({.trials = 1, .confirm_in_model = false});
  const Trial usual = trials_in(store).at(0);
  EXPECT_EQ(select(false).source, Source::Default);
  EXPECT_THAT(select(false).note, HasSubstr("it has no direct trial"));
  measurer.slowdown = [] { return 0.1; };
  tune_directly(1);
  const Trial direct = fastest_direct();
  const Task& task = program.tasks[0];
  EXPECT_NEAR(direct.ms / store.trial(usual.id)->ms,
              measurer.true_ms(task, steps_of(direct)) / measurer.true_ms(task, steps_of(usual)), 1e-6);
  EXPECT_EQ(standing().best, usual.id);
}

TEST_F(NoWinograd, APinIsPassedOverAndKept) {
  tune_directly(8);
  const TuneProgress later = run({.trials = 1, .confirm_in_model = false});
  const TrialId pinned = trials_in(store, {.run = later.run}).at(0).id;
  store.pin(pinned);
  tune_directly(4);
  EXPECT_EQ(select(false).trial, fastest_direct().id);
  EXPECT_THAT(select(false).note, HasSubstr("its pinned trial uses Winograd"));
  EXPECT_EQ(select(true).trial, pinned);
}

TEST_F(NoWinograd, NothingBorrowedOrInheritedUsesIt) {
  tune_with_winograd();
  store.pin(standing().best);
  store.transaction([&] { store.database().execute("UPDATE platforms SET revision = 1"); });
  ASSERT_TRUE(select(true).inherited && uses_winograd(select(true).steps));
  EXPECT_FALSE(uses_winograd(select(false).steps));
  EXPECT_FALSE(uses_winograd(select(false, true).steps));
  tune_directly(6);

  program = program_of({{"conv2d(1,30,30,64,64,3,pad=1,const=W)", 2}});
  ASSERT_TRUE(uses_winograd(select(true, true).steps));
  EXPECT_FALSE(uses_winograd(select(false, true).steps));
  tune_directly(12);
}

using Refusals = TuneFixture;

TEST_F(Refusals, ARunReportsThemAndAFallback) {
  program = program_of({{"matmul(16,16,16)", 1}});
  const Rule racing = [](Sketch& sketch, StageId stage) {
    return sketch.choose(stage, "races", true) && sketch.apply(step::Mark{stage, {2, 0}, LoopKind::Parallel});
  };
  std::vector<std::string> log;
  const TaskProgress task =
      run({.trials = 6, .rules = {racing}}, {.on_message = [&](const std::string& line) { log.push_back(line); }})
          .tasks[0];
  EXPECT_THAT(task.fallback, HasSubstr("cannot be parallel"));
  EXPECT_THAT(log, Contains(HasSubstr("its default is plain loops")));
  const std::vector<RefusalCount> reasons = task.refusals.by_reason();
  const auto illegal = std::ranges::find(reasons, task.fallback, &RefusalCount::reason);
  ASSERT_NE(illegal, reasons.end());
  EXPECT_GT(illegal->count, 1) << "the search met it again";
}

}  // namespace
}  // namespace tilesmith::testing
