// How a store's file is opened safely, wherever it lies and whoever may write it.
//
// A local store uses SQLite's write-ahead log, whose users share memory through a file beside it. So:
//  1. On a network file system, where memory is not shared, a store uses a rollback journal, which needs only locks.
//  2. A process that may not write cannot start a log. While there is none it reads a copy, in memory, of the file.
//     It never goes on reading the file itself without locks, because a tuner may start at any time.
#pragma once

#include <SQLiteCpp/Database.h>

#include <filesystem>
#include <memory>
#include <optional>

namespace tilesmith {

constexpr int kBusyMilliseconds = 30'000;

// What a copy was made from.
class CopiedFile {
 public:
  explicit CopiedFile(std::filesystem::path file);
  bool has_changed() const;

 private:
  std::filesystem::path file_;
  std::filesystem::file_time_type written_;
};

struct StoreFile {
  std::unique_ptr<SQLite::Database> connection;
  bool writable = false;
  bool on_network = false;
  std::optional<CopiedFile> copied;
};

// `file` is absolute, with its links resolved. It is made if `writes`. These throw SQLite's exceptions.
StoreFile open_store_file(const std::filesystem::path& file, bool writes);
void switch_to_wal(SQLite::Database& connection);

bool has_log(const std::filesystem::path& file);

// Starts a read that cannot mend the log's index, and so must wait while a writer is changing that.
void await_readable_log(SQLite::Database& connection);

}  // namespace tilesmith
