#include "records/database.h"

#include <SQLiteCpp/Transaction.h>
#include <sqlite3.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "records/schema.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kSmallestPage = 512;

int current_version() { return static_cast<int>(store_migrations().size()); }

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

}  // namespace

Database::Query::~Query() {
  if (!node_) return;
  statement().tryReset();
  cache_.insert(std::move(node_));
}

bool Database::Query::next() {
  read_ = 0;
  return statement().executeStep();
}

std::optional<double> Database::Query::optional_real() {
  const SQLite::Column value = column();
  return value.isNull() ? std::nullopt : std::optional(value.getDouble());
}

Database::Database(fs::path path, bool writes) : path_(std::move(path)), writes_(writes) {
  if (path_.empty()) throw UserError("the path of the store is empty", UserError::Kind::Usage);
  connect();
}

void Database::connect() {
  statements_.clear();
  try {
    const int version = writes_ || is_there(path_) ? open_file() : 0;
    awaiting_file_ = version == 0 && !writes_;
    if (version < current_version()) {
      if (writes_ && writable_) {
        if (version == 0 && !on_network_) switch_to_wal(*connection_);
        migrate();
      } else if (version == 0) {
        stand_in();
      }
    }
    // With a log and NORMAL, a commit survives the death of the process. A power cut may lose the last few, but harms
    // no more. A rollback journal needs FULL for that.
    const bool logs = connection_->execAndGet("PRAGMA journal_mode").getString() == "wal";
    connection_->exec(logs ? "PRAGMA synchronous = NORMAL" : "PRAGMA synchronous = FULL");
    connection_->exec("PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 16777216");
    if (!writes_ || (!writable_ && (copied_ || version < current_version())))
      connection_->exec("PRAGMA query_only = ON");
  } catch (const SQLite::Exception& error) {
    report(error);
  }
  ++changes_seen_;
}

// Returns the file's version, which is 0 while it is empty.
int Database::open_file() {
  std::error_code error;
  const fs::path file = fs::weakly_canonical(fs::absolute(path_), error);  // SQLite gives ":memory:" a meaning
  if (!error && writes_) fs::create_directories(file.parent_path(), error);
  if (error) fail("{}: cannot open the store: {}", path_.string(), error.message());
  if (is_there(file)) {
    if (!fs::is_regular_file(file, error)) fail("{}: not a Tilesmith store: it is not a file", path_.string());
    const uintmax_t size = fs::file_size(file, error);
    if (size > 0 && size < kSmallestPage) fail("{}: not a Tilesmith store", path_.string());
  }

  const bool had_log = has_log(file);
  StoreFile opened = open_store_file(file, writes_);
  connection_ = std::move(opened.connection);
  writable_ = opened.writable;
  on_network_ = opened.on_network;
  copied_ = opened.copied;

  // Closing would otherwise fold the log of a refused file into it.
  sqlite3_db_config(connection_->getHandle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_log ? 1 : 0, nullptr);
  SQLite::Statement identity(*connection_,
                             "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
                             "FROM pragma_application_id, pragma_user_version");
  identity.executeStep();
  const int application = identity.getColumn(0).getInt();
  const int version = identity.getColumn(1).getInt();
  const bool empty = application == 0 && version == 0 && identity.getColumn(2).getInt() == 0;
  if (!empty && (application != kStoreApplicationId || version < 1)) {
    fail("{}: not a Tilesmith store: it is another program's database", path_.string());
  }
  if (version > current_version()) {
    fail("{}: this store has version {}, from a newer Tilesmith; this one reads up to version {}", path_.string(),
         version, current_version());
  }
  sqlite3_db_config(connection_->getHandle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
  return version;
}

void Database::migrate() {
  SQLite::Transaction transaction(*connection_, SQLite::TransactionBehavior::IMMEDIATE);
  // Read under the lock, since another process may have just done the work.
  for (int version = connection_->execAndGet("PRAGMA user_version").getInt(); version < current_version(); ++version) {
    connection_->exec(store_migrations()[version]);
    connection_->exec(
        fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kStoreApplicationId, version + 1));
  }
  transaction.commit();
}

// A reader may not make the file, so it makes an empty store in memory. It reads an older store as that is, since the
// migrations so far only add tables, and so it follows the store through a writer's migration.
void Database::stand_in() {
  connection_ = std::make_unique<SQLite::Database>(":memory:", SQLite::OPEN_READWRITE);
  migrate();
}

int64_t Database::version() {
  int64_t result = 0;
  read([&] {
    const int64_t data_version = *integer("PRAGMA data_version");  // which ignores this connection's own commits
    if (std::exchange(data_version_, data_version) != data_version) ++changes_seen_;
    result = changes_seen_;
  });
  return result;
}

void Database::transact(bool writing, const std::function<void()>& work) {
  const std::lock_guard lock(mutex_);
  if (in_transaction_) return work();
  if ((awaiting_file_ || (copied_ && copied_->has_changed())) && is_there(path_)) connect();
  const auto undo = [&] {
    in_transaction_ = false;
    connection_->tryExec("ROLLBACK");  // fails harmlessly where the error has already ended the transaction
  };
  try {
    execute(writing ? "BEGIN IMMEDIATE" : "BEGIN");
    in_transaction_ = true;
    if (!writable_ && !writing) await_readable_log(*connection_);
    work();
    execute("COMMIT");
    in_transaction_ = false;
    if (writing) ++changes_seen_;
  } catch (const SQLite::Exception& error) {
    undo();
    report(error);
  } catch (const nlohmann::json::exception& error) {
    undo();
    fail("{}: the store is damaged: {}", path_.string(), error.what());
  } catch (...) {
    undo();
    throw;
  }
}

Database::Query Database::prepare(std::string_view sql) {
  auto found = statements_.find(sql);
  if (found == statements_.end()) {
    found = statements_.emplace(sql, std::make_unique<SQLite::Statement>(*connection_, std::string(sql)));
  }
  return {statements_, statements_.extract(found)};
}

void Database::report(const SQLite::Exception& error) const {
  const std::string file = path_.string();
  if (const int code = std::max(error.getErrorCode(), error.getExtendedErrorCode());
      code == SQLITE_IOERR_LOCK || code == SQLITE_IOERR_RDLOCK) {
    fail("{}: cannot lock the store; keep it on a file system that has locks", file);
  }
  switch (error.getErrorCode() & 0xff) {
    case SQLITE_NOTADB: fail("{}: not a Tilesmith store", file);
    case SQLITE_CORRUPT: fail("{}: the store is damaged: {}", file, error.what());
    case SQLITE_READONLY: fail("{}: the store is read-only", file);
    case SQLITE_FULL: fail("{}: the disk is full; the trials committed so far are safe", file);
    case SQLITE_IOERR: fail("{}: {}; is the disk full? The trials committed so far are safe", file, error.what());
    case SQLITE_CANTOPEN: fail("{}: cannot open the store; check its permissions and its folder's", file);
    case SQLITE_BUSY: fail("{}: another program has held the store's lock for {} s", file, kBusyMilliseconds / 1000);
    default: fail("{}: {}", file, error.what());
  }
}

}  // namespace tilesmith
