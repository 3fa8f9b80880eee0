#include "records/store_file.h"

#include <SQLiteCpp/Backup.h>
#include <sqlite3.h>
#include <unistd.h>

#include <chrono>
#include <functional>
#include <random>
#include <string>
#include <thread>
#include <utility>

#include "base/error.h"
#include "records/file_system.h"
#include "records/schema.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

constexpr int kStartingMilliseconds = 1000;  // for a writer to set up its log

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

fs::file_time_type written_at(const fs::path& file) {
  std::error_code ignored;
  return fs::last_write_time(file, ignored);
}

bool may_write(const fs::path& file) {
  return access(file.parent_path().c_str(), W_OK) == 0 && access(file.c_str(), W_OK) == 0;
}

// The pauses vary, so that two processes that stand in each other's way fall out of step.
bool succeeds_within(int milliseconds, const std::function<bool()>& attempt) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
  while (!attempt()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1 + std::random_device()() % 8));
  }
  return true;
}

// Closing a descriptor of our own would release every lock that this process has on the file, so we use SQLite's.
sqlite3_file& file_of(SQLite::Database& connection) {
  sqlite3_file* file = nullptr;
  connection.check(
      sqlite3_file_control(connection.getHandle(), "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file)));
  return *file;
}

// Any query would start a log, so this reads the header.
bool is_in_wal_mode(SQLite::Database& connection) {
  constexpr int kReadVersionOffset = 19;
  sqlite3_file& file = file_of(connection);
  char version = 0;
  return file.pMethods->xRead(&file, &version, 1, kReadVersionOffset) == SQLITE_OK && version == 2;
}

// Takes the lock that the first query would. While it is held, no log is removed.
void lock_for_reading(SQLite::Database& connection) {
  sqlite3_file& file = file_of(connection);
  int status = SQLITE_OK;
  succeeds_within(kBusyMilliseconds,
                  [&] { return (status = file.pMethods->xLock(&file, SQLITE_LOCK_SHARED)) != SQLITE_BUSY; });
  if (status != SQLITE_OK) throw SQLite::Exception(sqlite3_errstr(status), status);
}

std::unique_ptr<SQLite::Database> copy_in_memory(SQLite::Database& source) {
  auto copy = std::make_unique<SQLite::Database>(":memory:", SQLite::OPEN_READWRITE);
  const int status = SQLite::Backup(*copy, source).executeStep();
  if (status != SQLITE_DONE) throw SQLite::Exception(sqlite3_errstr(status), status);
  return copy;
}

// In WAL mode a file changes only by way of its log. So if there is still none after the copy, the copy is whole.
std::unique_ptr<SQLite::Database> copy_if_idle(const fs::path& file) {
  if (has_log(file)) return nullptr;
  std::string uri = "file:";
  for (const char c : file.string()) uri += c == '/' ? "/" : fmt::format("%{:02x}", static_cast<unsigned char>(c));
  try {
    SQLite::Database unlocked(uri + "?immutable=1", SQLite::OPEN_READONLY | SQLite::OPEN_URI);
    std::unique_ptr<SQLite::Database> copy = copy_in_memory(unlocked);
    if (!has_log(file)) return copy;
  } catch (const SQLite::Exception&) {
    if (!has_log(file)) throw;
  }
  return nullptr;
}

// With an exclusive lock, SQLite reads a log without shared memory. False while another process has the file open.
bool try_to_leave_wal(const fs::path& file) try {
  SQLite::Database connection(file.string(), SQLite::OPEN_READWRITE);
  if (!is_in_wal_mode(connection)) return true;
  sqlite3_db_config(connection.getHandle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log(file) ? 1 : 0, nullptr);
  connection.exec("PRAGMA locking_mode = EXCLUSIVE");
  const int version = connection.execAndGet("PRAGMA user_version").getInt();
  const bool is_ours = connection.execAndGet("PRAGMA application_id").getInt() == kStoreApplicationId;
  if (is_ours && version <= std::ssize(store_migrations())) connection.exec("PRAGMA journal_mode = DELETE");
  return true;
} catch (const SQLite::Exception& error) {
  if (error.getErrorCode() != SQLITE_BUSY) throw;
  return false;
}

[[noreturn]] void refuse_log_on_network(const fs::path& file) {
  fail(
      "{}: the store is on {}, and is or was in use with a write-ahead log, which is not safe there; close the "
      "programs "
      "that have it open, and open it once as a user who may write it",
      file.string(), network_file_system(file).value_or("a network"));
}

}  // namespace

CopiedFile::CopiedFile(fs::path file) : file_(std::move(file)), written_(written_at(file_)) {}

bool CopiedFile::has_changed() const { return has_log(file_) || written_at(file_) != written_; }

StoreFile open_store_file(const fs::path& file, bool writes) {
  const bool exists = is_there(file);
  StoreFile opened{.writable = !exists || may_write(file), .on_network = network_file_system(file).has_value()};
  if (opened.on_network && exists && opened.writable && (writes || has_log(file))) {
    if (!succeeds_within(kBusyMilliseconds, [&] { return try_to_leave_wal(file); })) refuse_log_on_network(file);
  }
  const int flags = SQLite::OPEN_READWRITE | (writes ? SQLite::OPEN_CREATE : 0);
  opened.connection = std::make_unique<SQLite::Database>(file.string(), flags, kBusyMilliseconds);
  if (opened.writable && !opened.on_network) return opened;

  lock_for_reading(*opened.connection);
  if (!is_in_wal_mode(*opened.connection)) return opened;
  const CopiedFile original(file);
  if (std::unique_ptr<SQLite::Database> copy = copy_if_idle(file))
    return {std::move(copy), false, opened.on_network, original};
  if (opened.on_network) {
    if (!opened.writable) refuse_log_on_network(file);
    opened.connection.reset();
    return open_store_file(file, writes);  // which waits for whoever has just started the log
  }
  // If we made this file, it would be ours, and the writer could not use it.
  succeeds_within(kStartingMilliseconds, [&] { return is_there(file.string() + "-shm"); });
  await_readable_log(*opened.connection);
  return opened;
}

// Two processes that make one store race for this change, and SQLite's busy handler does not cover it.
void switch_to_wal(SQLite::Database& connection) {
  const char* const sql = "PRAGMA journal_mode = WAL";
  succeeds_within(kBusyMilliseconds, [&] { return connection.tryExec(sql) != SQLITE_BUSY; });
  connection.exec(sql);
}

bool has_log(const fs::path& file) { return is_there(file.string() + "-wal"); }

void await_readable_log(SQLite::Database& connection) {
  succeeds_within(kStartingMilliseconds,
                  [&] { return connection.tryExec("PRAGMA schema_version") != SQLITE_READONLY; });
}

}  // namespace tilesmith
