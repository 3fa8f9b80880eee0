#include <SQLiteCpp/Database.h>

#include "compute/dag_json.h"
#include "records/fixture.h"
#include "records/schema.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using StoreTest = StoreFixture;

TEST_F(StoreTest, ARecordHoldsItsTaskAndOpensWithoutTheModel) {
  {
    Store store(path("new/folder/records.db"));
    fill(store);
  }
  const Store store(path("new/folder/records.db"), Store::Access::Read);
  const Trial best = *store.trial(store.standing(key, platform).best);
  EXPECT_EQ(structural_key(store.task(best.task)->dag), key);
  EXPECT_EQ(store.tasks().at(0).flops, 2 * 8 * 16 * 4);
  EXPECT_THAT(best.samples_ms, ElementsAre(2, 3));
  EXPECT_EQ(best.choices.at("0.rows"), 2);
  EXPECT_EQ(best.code, "code 2");
  EXPECT_EQ(store.runs().at(0).trials, 4);
  EXPECT_EQ(store.runs().at(0).ended, "time");
}

TEST_F(StoreTest, TheBestIsTheConfirmedTrialAndNotTheLowestTime) {
  Store store(path());
  const std::vector<TrialId> ids = fill(store);
  const Standing standing = store.standing(key, platform);
  EXPECT_EQ(standing.best, ids[1]);
  EXPECT_EQ(standing.best_ms, 2);
  EXPECT_EQ(standing.default_ms, 4);
  EXPECT_EQ(standing.trials, 4);
  EXPECT_EQ(standing.failures, 1);
}

TEST_F(StoreTest, TheBestIsNeverSlowerThanTheDefault) {
  Store store(path());
  const std::vector<TrialId> ids = fill(store);
  const RunId run = begin(store, platform);
  store.add_trial(trial(run, 3, TrialOrigin::Default));
  EXPECT_EQ(store.standing(key, platform).default_ms, 3);
  EXPECT_EQ(store.standing(key, platform).best, ids[1]);
  store.add_trial(trial(run, 1.5, TrialOrigin::Default));
  EXPECT_EQ(store.standing(key, platform).best_ms, 1.5);
}

TEST_F(StoreTest, APinOutranksTheBestAndNeedsAGoodTrial) {
  Store store(path());
  const std::vector<TrialId> ids = fill(store);
  store.pin(ids[0]);
  EXPECT_EQ(store.standing(key, platform).chosen_ms(), 4);
  EXPECT_THAT(error_of([&] { store.pin(ids[3]); }), HasSubstr("no good trial"));
  store.unpin(key, platform);
  EXPECT_EQ(store.standing(key, platform).chosen(), ids[1]);
}

TEST_F(StoreTest, TimesNeverApplyToAnotherCpuThreadCountOrRevision) {
  Store store(path());
  fill(store);
  for (const Platform& other :
       {Platform{"x86_64-linux-gnu:znver3", 2, 1}, Platform{platform.target, 4, 1}, Platform{platform.target, 2, 2}}) {
    EXPECT_FALSE(store.standing(key, other).best.valid());
    EXPECT_EQ(store.count_trials({.platform = other}), 0);
  }
}

TEST_F(StoreTest, FiltersSelectByModelRunAndId) {
  Store store(path());
  const std::vector<TrialId> first = fill(store);
  const std::vector<TrialId> second = fill(store);
  const ModelId other = store.add_model(program_of("matmul(2,2,2)"));
  EXPECT_EQ(store.count_trials({.model = store.add_model(program)}), 8);
  EXPECT_EQ(store.count_trials({.model = other}), 0);
  EXPECT_EQ(store.trial_rows({.run = store.runs()[1].id}).front().id, second[0]);
  const std::vector<TrialRow> rows = store.trial_rows({.task = key, .after = first[2], .limit = 2});
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].reason, "signal 11");
}

TEST_F(StoreTest, RescalingMovesTimesAndLeavesSamples) {
  Store store(path());
  const std::vector<TrialId> ids = fill(store);
  store.rescale_trials(key, platform, 0.5);
  EXPECT_EQ(store.standing(key, platform).default_ms, 2);
  EXPECT_THAT(store.trial(ids[0])->samples_ms, ElementsAre(4, 6));
}

TEST_F(StoreTest, AnExceptionUndoesItsTransaction) {
  Store store(path());
  const RunId run = begin(store, platform);
  const auto work = [&] {
    store.add_trial(trial(run, 1));
    fail("changed my mind");
  };
  EXPECT_EQ(error_of([&] { store.transaction(work); }), "changed my mind");
  EXPECT_EQ(store.count_trials(), 0);
}

TEST_F(StoreTest, AReaderMakesNoFileAndSeesOneThatAppears) {
  const Store reader(path(), Store::Access::Read);
  const int64_t version = reader.version();
  EXPECT_EQ(reader.count_trials(), 0);
  EXPECT_FALSE(std::filesystem::exists(path()));
  EXPECT_EQ(reader.version(), version);
  Store writer(path());
  fill(writer);
  EXPECT_NE(reader.version(), version);
  EXPECT_EQ(reader.count_trials(), 4);
}

TEST_F(StoreTest, SizesAreRemembered) {
  const RememberedSizes sizes{{{"batch", 8}}, {{"it's", {1, 3}}}};
  Store(path()).remember_sizes("/a 'b'.onnx", sizes);
  EXPECT_EQ(Store(path()).remembered_sizes("/a 'b'.onnx"), sizes);
  EXPECT_FALSE(Store(path()).remembered_sizes("/other.onnx"));
}

std::string schema_of(const std::filesystem::path& file) {
  return SQLite::Database(file.string())
      .execAndGet("SELECT group_concat(sql, ';') FROM (SELECT sql FROM sqlite_master ORDER BY name)")
      .getString();
}

// Each N.db holds a short run on matmul(64,64,64), and N.jsonl is what version N exported from it.
TEST_F(StoreTest, AStoreOfEachVersionMigratesAndLosesNothing) {
  {
    const Store fresh(path());
  }
  for (size_t version = 1; version <= store_migrations().size(); ++version) {
    const auto stem = source_folder() / "tests/records/versions" / std::to_string(version);
    const auto copy = path(fmt::format("{}.db", version));
    write_file(copy, read_file(stem.string() + ".db"));
    Store imported(path(fmt::format("{}-imported.db", version)));
    EXPECT_EQ(import_records(imported, stem.string() + ".jsonl").bad_line_count, 0);
    EXPECT_GT(imported.count_trials(), 1);
    for (const Store::Access access : {Store::Access::Read, Store::Access::Write}) {
      const Store store(copy, access);
      EXPECT_EQ(exported(store), exported(imported));
      EXPECT_EQ(store.task(store.tasks().at(0).key)->dag.flops(), 2 * 64 * 64 * 64);
    }
    EXPECT_EQ(schema_of(copy), schema_of(path()));
  }
}

}  // namespace
}  // namespace tilesmith::testing
