#include "records/timing_log.h"

#include "base/files.h"
#include "records/fixture.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

using ::testing::ElementsAre;
using TimingLog = StoreFixture;

TEST_F(TimingLog, TheLatestComparisonIsFoundFromEitherSideAndIsNeverRescaled) {
  Store store(path());
  const std::vector<TrialId> ids = fill(store);
  add_comparison(store, {ids[0], ids[1], false, {4, 4}, {2, 2}, 100});
  add_comparison(store, {ids[1], ids[0], true, {3, 5}, {4, 6}, 200});
  store.rescale_trials(key, platform, 3);
  EXPECT_THAT(last_comparison(store, ids[0], ids[1])->first_ms, ElementsAre(4, 6));
  EXPECT_THAT(last_comparison(store, ids[1], ids[0])->first_ms, ElementsAre(3, 5));
  EXPECT_FALSE(last_comparison(store, ids[0], ids[2]));
}

TEST_F(TimingLog, AMergeBringsItOnce) {
  Store source(path("source.db"));
  const std::vector<TrialId> ids = fill(source);
  add_comparison(source, {ids[0], ids[1], false, {4}, {2}});
  add_benchmark(source, program, {platform, "digest", {4}, {2}, 4, 2, 2.5, true, 100});
  Store store(path());
  const TrialId last = fill(store).back();
  for (int time = 0; time < 2; ++time) merge_store(store, source.path());
  EXPECT_THAT(last_comparison(store, TrialId(last.value + 1), TrialId(last.value + 2))->second_ms, ElementsAre(2));
  ASSERT_EQ(benchmarks_of(store, program).size(), 1);
  EXPECT_EQ(benchmarks_of(store, program)[0].p99_ms, 2.5);
  EXPECT_TRUE(benchmarks_of(store, program_of("matmul(2,2,2)")).empty());
}

TEST_F(TimingLog, AReaderOfAnOlderStoreFollowsItThroughItsMigration) {
  write_file(path(), read_file(source_folder() / "tests/records/versions/1.db"));
  const Store reader(path(), Store::Access::Read);
  const int64_t version = reader.version();
  EXPECT_TRUE(benchmarks_of(reader, program).empty());
  Store writer(path());
  add_benchmark(writer, program, {platform, "digest", {}, {2}, 2, 2, 2, false, 100});
  EXPECT_NE(reader.version(), version);
  EXPECT_EQ(benchmarks_of(reader, program).size(), 1);
}

}  // namespace
}  // namespace tilesmith::testing
