// What stored trials do for export, for other tasks and for measurements by hand.
#include <sstream>

#include "records/exchange.h"
#include "search/similarity.h"
#include "tune/fixture.h"
#include "tune/manual.h"
#include "tune/selection.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;
using Source = Selection::Source;

class Reuse : public TuneFixture {
 protected:
  Reuse() { program = program_of({{"matmul(96,200,64)", 1}}); }
  const Task& task() const { return program.tasks[0]; }
  Selection select(bool borrow = false) const { return select_schedules(program, measurer.machine, store, borrow)[0]; }
  Steps default_steps() const { return Space(task().dag, measurer.machine).default_candidate().steps; }
};

TEST_F(Reuse, ExportTakesThePinThenTheBestThenTheDefault) {
  EXPECT_EQ(select().source, Source::Default);
  EXPECT_EQ(select().note, "never tuned");
  EXPECT_EQ(select().steps, default_steps());
  run({.trials = 30});
  EXPECT_EQ(select().source, Source::Tuned);
  EXPECT_EQ(select().trial, standing().best);
  EXPECT_NE(select().steps, default_steps());
  store.pin(standing().default_trial);
  EXPECT_EQ(select().source, Source::Pinned);
  EXPECT_EQ(select().steps, default_steps());
}

TEST_F(Reuse, RecordsOfAnotherPlatformAreAMissThatSaysWhy) {
  run({.trials = 30});
  measurer.machine.threads = 4;
  EXPECT_EQ(select().source, Source::Default);
  EXPECT_EQ(select().note, "tuned only for 2 threads");
  EXPECT_EQ(select(true).source, Source::Borrowed);
  EXPECT_TRUE(select(true).missed());
  measurer.machine = {.cpu = "znver3", .threads = 2};
  EXPECT_EQ(select().note, "tuned only for x86_64-linux-gnu:haswell");
  EXPECT_EQ(run({.trials = 1}).tasks[0].standing.trials, 1);
}

TEST_F(Reuse, AnUnseenShapeBorrowsFromItsOwnFamilyOnly) {
  run({.trials = 30});
  program = program_of({{"matmul(96,200,72)", 1}});
  const Selection borrowed = select(true);
  EXPECT_EQ(borrowed.source, Source::Borrowed);
  EXPECT_THAT(borrowed.note, HasSubstr("of matmul(96,200,64)"));
  EXPECT_TRUE(apply_steps(task().dag, borrowed.steps).ok());
  program = program_of({{"softmax(96,200)", 1}});
  EXPECT_EQ(select(true).source, Source::Default);
}

TEST_F(Reuse, AnUnseenShapeStartsFromItsNearestStoredTask) {
  run({.trials = 120});
  const Picks winner = read_choices(store.trial(standing().best)->choices);
  program = program_of({{"matmul(96,200,72)", 1}});
  const Steps adapted = Space(task().dag, measurer.machine).realize(winner)->steps;
  run({.trials = 9});
  const auto is_adapted = [&](const Trial& t) { return t.origin == TrialOrigin::Transfer && steps_of(t) == adapted; };
  EXPECT_TRUE(std::ranges::any_of(trials_in(store, {.task = task().key}), is_adapted));

  program = program_of({{"matmul(96,200,80)", 1}});
  run({.trials = 9, .transfer = false});
  EXPECT_EQ(std::ranges::count(trials_in(store, {.task = task().key}), TrialOrigin::Transfer, &Trial::origin), 0);
}

TEST_F(Reuse, TuningContinuesFromADistilledFile) {
  run({.trials = 40});
  const Standing before = standing();
  std::stringstream lines;
  distill_records(store, {}, lines);
  store = Store(folder.path() / "other.db");
  import_records(store, lines, "best.jsonl");
  run({.trials = 1});
  EXPECT_NEAR(standing().default_ms, before.default_ms, 1e-9);
  EXPECT_NEAR(standing().best_ms, before.best_ms, 1e-9);
}

TEST_F(Reuse, AStoredBestThatDoesNotFitIsNeverUsed) {
  run({.trials = 1});
  Trial wrong = trials_in(store).at(0);
  wrong.origin = TrialOrigin::Manual;
  wrong.steps = steps_to_json({step::Tile{StageId(40), 0, {2}}}).dump();
  const TrialId id = store.add_trial(wrong);
  EXPECT_EQ(select().source, Source::Default);
  EXPECT_THAT(select().note, HasSubstr("does not fit"));
  run({.trials = 4});
  EXPECT_NE(standing().best, id);
}

TEST_F(Reuse, AScheduleMadeByHandIsATrialAndWinsOnlyIfItIsFaster) {
  const Result<Trial> plain = measure_schedule(task(), {}, store, measurer);
  ASSERT_TRUE(plain.ok());
  EXPECT_EQ(plain->origin, TrialOrigin::Manual);
  EXPECT_NEAR(plain->ms, measurer.true_ms(task(), {}), 1e-9);
  EXPECT_EQ(standing().trials, 2);
  EXPECT_EQ(standing().best, standing().default_trial);

  run({.trials = 30});
  const Steps fast = select().steps;
  store.set_best(standing().default_trial);
  const TrialId again = measure_schedule(task(), fast, store, measurer)->id;
  EXPECT_EQ(standing().best, again);
  EXPECT_FALSE(measure_schedule(task(), {step::Tile{StageId(40), 0, {2}}}, store, measurer).ok());
  EXPECT_EQ(standing().trials, 33);
}

TEST_F(Reuse, RetimingGivesTheRatioOfTheSecondToTheFirst) {
  const double ratio = measurer.true_ms(task(), default_steps()) / measurer.true_ms(task(), {});
  EXPECT_NEAR(retime(task(), {}, default_steps(), measurer)->ratio, ratio, 1e-9);
  EXPECT_NEAR(retime(task(), default_steps(), {}, measurer)->ratio, 1 / ratio, 1e-9);
}

TEST(Similarity, GrowsWithTheRatiosOfExtentsWithinAFamily) {
  const auto of = [](const char* key) { return signature_of(WorkloadRegistry().find(key).dag); };
  EXPECT_EQ(distance(of("matmul(8,8,8)"), of("matmul(8,8,8)")), 0);
  EXPECT_EQ(distance(of("matmul(8,8,8)"), of("matmul(16,8,2)")), 3);
  EXPECT_FALSE(distance(of("matmul(8,8,8)"), of("conv2d(1,8,8,8,8,3)")));
}

TEST(Similarity, ChoicesFollowTheMainStage) {
  const Signature padded{.main_stage = 1, .stages = 3};
  const Signature bare{.main_stage = 0, .stages = 1};
  EXPECT_EQ(
      stored_choices(translate(read_choices({{"0.at", 1}, {"1.rows", 6}, {"2.at", 2}, {"4.rows", 3}}), padded, bare)),
      (Choices{{"0.rows", 6}, {"2.rows", 3}}));
}

}  // namespace
}  // namespace tilesmith::testing
