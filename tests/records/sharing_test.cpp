// A store that is shared with a user who may not write it, or with other machines.
#include <SQLiteCpp/Database.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>

#include "records/children.h"
#include "records/database.h"
#include "records/file_system.h"
#include "records/fixture.h"

// In the place of the C library's: whatever is in a folder called "nfs" is on NFS.
extern "C" int statfs(const char* file, struct statfs* buf) noexcept {
  const auto status = static_cast<int>(syscall(SYS_statfs, file, buf));
  if ((std::string(file) + "/").find("/nfs/") != std::string::npos) buf->f_type = NFS_SUPER_MAGIC;
  return status;
}

namespace tilesmith::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr uid_t kNobody = 65534;

class SharedStore : public StoreFixture {
 protected:
  void add_trials(const fs::path& file, int count) {
    Store store(file);
    const RunId run = begin(store, platform);
    for (int i = 0; i < count; ++i) store.add_trial(trial(run, 1));
  }

  // Root may write anything, so it opens the store as another user.
  Store open_without_permission() const {
    fs::permissions(path(), fs::perms(0444));
    fs::permissions(folder.path(), fs::perms(0555));
    const bool is_root = getuid() == 0;
    check(!is_root || setresuid(kNobody, kNobody, 0) == 0, "root may be anyone");
    Store store(path(), Store::Access::Read);
    check(!is_root || setresuid(0, 0, 0) == 0, "root may come back");
    fs::permissions(folder.path(), fs::perms(0755));
    fs::permissions(path(), fs::perms(0644));
    return store;
  }

  static std::string journal_of(const fs::path& file) {
    return SQLite::Database(file.string(), SQLite::OPEN_READWRITE).execAndGet("PRAGMA journal_mode").getString();
  }
  static int64_t files_beside(const fs::path& file) {
    return std::distance(fs::directory_iterator(file.parent_path()), {}) - 1;
  }

  const fs::path remote = path("nfs/records.db");
};

TEST_F(SharedStore, AReaderWithNoPermissionHasOneViewInATransactionAndThenSeesWhatIsNew) {
  add_trials(path(), 3);
  const Store reader = open_without_permission();
  const int64_t version = reader.version();
  reader.database().read([&] {
    EXPECT_EQ(reader.runs().size(), 1U);
    add_trials(path(), 50);
    EXPECT_EQ(reader.trial_rows({}).size(), 3U);
    EXPECT_EQ(std::ranges::count(exported(reader), '\n'), 3);
  });
  EXPECT_NE(reader.version(), version);
  EXPECT_EQ(reader.count_trials(), 53);
}

// Only root can be two users. For anyone else, this is an ordinary reader.
TEST_F(SharedStore, AnotherUserExportsWhileTunersComeAndGo) {
  constexpr int kCalls = 40, kTrialsInEach = 3;
  add_trials(path(), 0);
  fs::permissions(folder.path(), fs::perms(01777));  // where a reader could leave files that lock the owner out
  fs::permissions(path(), fs::perms(0644));
  const pid_t reader = start([&] {
    if (getuid() == 0 && setuid(kNobody) != 0) return false;
    alarm(120);
    for (int64_t seen = 0; seen < int64_t{kCalls} * kTrialsInEach;) {
      const int64_t lines = std::ranges::count(exported(Store(path(), Store::Access::Read)), '\n');
      if (lines < std::exchange(seen, lines)) return false;
    }
    return true;
  });
  for (int call = 0; call < kCalls; ++call) {
    add_trials(path(), kTrialsInEach);
    usleep(call % 4 * 1000);
  }
  EXPECT_TRUE(succeeds(reader));
  add_trials(path(), 0);
  EXPECT_EQ(files_beside(path()), 0);
}

TEST_F(SharedStore, ANewOneOnANetworkHasNoLogAndTakesSeveralWriters) {
  EXPECT_EQ(network_file_system(remote), std::nullopt);
  fs::create_directory(remote.parent_path());
  EXPECT_EQ(network_file_system(path("nfs/not/there/yet.db")), "NFS");
  const auto write = [&] { return add_trials(remote, 10), true; };
  for (const pid_t child : {start(write), start(write)}) EXPECT_TRUE(succeeds(child));
  EXPECT_EQ(Store(remote, Store::Access::Read).count_trials(), 20);
  EXPECT_EQ(journal_of(remote), "delete");

  add_trials(path(), 1);
  EXPECT_EQ(journal_of(path()), "wal");
}

TEST_F(SharedStore, OneThatIsMovedToANetworkIsReadUntouchedAndLeavesItsLogForTheFirstWriters) {
  add_trials(path(), 3);
  fs::create_directory(remote.parent_path());
  fs::rename(path(), remote);
  const Bytes before = read_file(remote);
  const Store reader(remote, Store::Access::Read);
  EXPECT_EQ(reader.count_trials(), 3);
  EXPECT_EQ(files_beside(remote), 0);
  EXPECT_EQ(read_file(remote), before);

  const auto write = [&] { return add_trials(remote, 2), true; };
  for (const pid_t child : {start(write), start(write), start(write)}) EXPECT_TRUE(succeeds(child));
  EXPECT_EQ(reader.count_trials(), 9);
  EXPECT_EQ(journal_of(remote), "delete");
}

TEST_F(SharedStore, ALogThatAKilledTunerLeftOnANetworkLosesNothing) {
  EXPECT_TRUE(succeeds(start([&]() -> bool {
    Store store(path("local/records.db"));
    fill(store);
    _exit(0);
  })));
  fs::rename(path("local"), remote.parent_path());
  ASSERT_TRUE(has_log(remote));
  EXPECT_EQ(Store(remote, Store::Access::Read).count_trials(), 4);
  EXPECT_EQ(journal_of(remote), "delete");
}

TEST_F(SharedStore, AnotherProgramsDatabaseOnANetworkIsLeftAsItWas) {
  fs::create_directory(remote.parent_path());
  SQLite::Database(remote.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec("PRAGMA journal_mode = WAL; CREATE TABLE trials (x)");
  const Bytes before = read_file(remote);
  EXPECT_THAT(error_of([&] { Store{remote}; }), HasSubstr("another program's database"));
  EXPECT_EQ(read_file(remote), before);
}

}  // namespace
}  // namespace tilesmith::testing
