#include <SQLiteCpp/Database.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "records/children.h"
#include "records/database.h"
#include "records/fixture.h"

namespace tilesmith::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

class StoreFaults : public StoreFixture {
 protected:
  // SQLite finds no fault, and the counts that are kept beside the trials agree with them.
  int64_t check_sound() {
    SQLite::Database file(path().string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
    EXPECT_EQ(file.execAndGet("PRAGMA integrity_check").getString(), "ok");
    const Store store(path(), Store::Access::Read);
    int64_t in_runs = 0;
    for (const StoredRun& run : store.runs()) in_runs += run.trials;
    EXPECT_EQ(store.standing(key, platform).trials, store.count_trials());
    EXPECT_EQ(in_runs, store.count_trials());
    return store.count_trials();
  }

  void expect_refused_and_untouched(const std::string& cause) {
    const Bytes before = read_file(path());
    for (const Store::Access access : {Store::Access::Read, Store::Access::Write}) {
      EXPECT_THAT(error_of([&] { Store(path(), access); }), AllOf(HasSubstr(path().string()), HasSubstr(cause)));
    }
    EXPECT_EQ(read_file(path()), before);
    EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
  }
};

TEST_F(StoreFaults, AKillAtAnyMomentLosesNoCommittedTrial) {
  int64_t committed = 0;
  for (int round = 0; round < 20; ++round) {
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    const pid_t child = start([&] {
      Store store(path());
      const RunId run = begin(store, platform);
      do store.add_trial(trial(run, 1));
      while (write(ends[1], "+", 1) == 1);
      return false;
    });
    close(ends[1]);
    char mark = 0;
    for (int i = 0; i < round; ++i) committed += read(ends[0], &mark, 1);
    usleep(round * 97);
    kill(child, SIGKILL);
    EXPECT_FALSE(succeeds(child));
    while (read(ends[0], &mark, 1) == 1) ++committed;
    close(ends[0]);
    const int64_t found = check_sound();
    ASSERT_GE(found, committed);
    committed = found;
  }
  EXPECT_GE(committed, 190);
}

TEST_F(StoreFaults, TwoWritersAndAViewerShareANewStore) {
  const auto write = [&] {
    Store store(path());
    const RunId run = begin(store, platform);
    for (int i = 0; i < 200; ++i) store.add_trial(trial(run, 1 + i));
    return true;
  };
  const auto view = [&] {
    const Store store(path(), Store::Access::Read);
    TrialId last;
    for (int seen = 0, polls = 0; seen < 400; ++polls) {
      for (const TrialRow& row : store.trial_rows({.after = last})) {
        last = row.id;
        ++seen;
      }
      if (polls > 60'000) return false;
      usleep(1000);
    }
    return true;
  };
  for (const pid_t child : {start(view), start(write), start(write)}) EXPECT_TRUE(succeeds(child));
  EXPECT_EQ(check_sound(), 400);
}

TEST_F(StoreFaults, AFullDiskIsReportedAndTheStoreWorksOnceThereIsRoom) {
  Store store(path());
  const RunId run = begin(store, platform);
  const auto limit_pages = [&](int pages) {
    store.database().read([&] { store.database().execute(fmt::format("PRAGMA max_page_count = {}", pages)); });
  };
  limit_pages(40);
  int64_t committed = 0;
  const std::string error = error_of([&] {
    for (; committed < 10'000; ++committed) store.add_trial(trial(run, 1));
  });
  EXPECT_THAT(error, AllOf(HasSubstr(path().string()), HasSubstr("the disk is full")));
  EXPECT_EQ(check_sound(), committed);
  limit_pages(1000);
  store.add_trial(trial(run, 1));
  EXPECT_EQ(check_sound(), committed + 1);
}

TEST_F(StoreFaults, AWriteThatTheSystemRefusesAtAnySizeLeavesTheStoreSound) {
  for (rlim_t bytes = 1024; bytes < 400'000; bytes *= 2) {
    EXPECT_TRUE(succeeds(start([&] {
      std::signal(SIGXFSZ, SIG_IGN);
      const rlimit limit{bytes, bytes};
      setrlimit(RLIMIT_FSIZE, &limit);
      const std::string error = error_of([&] {
        Store store(path());
        const RunId run = begin(store, platform);
        for (int i = 0; i < 10'000; ++i) store.add_trial(trial(run, 1));
      });
      return error.find("disk") != std::string::npos;
    }))) << bytes;
    check_sound();
  }
  EXPECT_GT(check_sound(), 0);
}

TEST_F(StoreFaults, AReadOnlyStoreCanBeReadAndSaysWhyItCannotBeWritten) {
  {
    Store store(path());
    fill(store);
  }
  fs::permissions(path(), fs::perms(0444));
  fs::permissions(folder.path(), fs::perms(0555));
  EXPECT_TRUE(succeeds(start([&] {
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0 && setuid(kNobody) != 0) return false;  // root may write anything
    Store store(path());
    return Store(path(), Store::Access::Read).standing(key, platform).best_ms == 2 &&
           error_of([&] { begin(store, platform); }) == path().string() + ": the store is read-only";
  })));
  fs::permissions(folder.path(), fs::perms(0700));
}

TEST_F(StoreFaults, AFileThatIsNoDatabaseIsRefused) {
  for (const std::string& content : {std::string("x"), std::string(5000, '{')}) {
    write_file(path(), content);
    expect_refused_and_untouched("not a Tilesmith store");
  }
  EXPECT_THAT(error_of([&] { Store(folder.path()); }), HasSubstr("not a file"));
}

TEST_F(StoreFaults, AnotherProgramsDatabaseIsRefused) {
  SQLite::Database(path().string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE).exec("CREATE TABLE trials (x)");
  expect_refused_and_untouched("another program's database");
}

TEST_F(StoreFaults, ANewerStoreIsRefused) {
  {
    const Store store(path());
  }
  SQLite::Database(path().string(), SQLite::OPEN_READWRITE).exec("PRAGMA user_version = 99");
  expect_refused_and_untouched("version 99, from a newer Tilesmith");
}

TEST_F(StoreFaults, ATruncatedStoreIsReportedAsDamaged) {
  {
    Store store(path());
    fill(store);
  }
  fs::resize_file(path(), fs::file_size(path()) / 2);
  expect_refused_and_untouched("damaged");
}

}  // namespace
}  // namespace tilesmith::testing
