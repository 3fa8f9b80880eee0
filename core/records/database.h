// A store's connection: opening and migrating, transactions, cached statements, and errors that name the file.
// Only records/ and its tests include this.
#pragma once

#include <SQLiteCpp/Column.h>
#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/id.h"
#include "records/store_file.h"

namespace tilesmith {

class Database {
  using Statements = std::multimap<std::string, std::unique_ptr<SQLite::Statement>, std::less<>>;

 public:
  // A statement on loan from the cache, with its parameters bound in order.
  class Query {
   public:
    Query(Statements& cache, Statements::node_type statement) : cache_(cache), node_(std::move(statement)) {}
    Query(Query&&) = default;
    ~Query();

    void bind(int64_t value) { statement().bind(++bound_, value); }
    void bind(int value) { bind(int64_t{value}); }
    void bind(double value) { statement().bind(++bound_, value); }
    void bind(std::string_view text) { statement().bind(++bound_, std::string(text)); }
    void bind(std::nullopt_t) { statement().bind(++bound_); }
    template <typename Tag>
    void bind(Id<Tag> id) {
      id.valid() ? bind(id.value) : bind(std::nullopt);
    }
    template <typename T>
    void bind(const std::optional<T>& value) {
      value ? bind(*value) : bind(std::nullopt);
    }

    // Moves to the next row, whose columns the calls below then read from left to right.
    bool next();
    int64_t integer() { return column().getInt64(); }
    double real() { return column().getDouble(); }
    std::string text() { return column().getString(); }
    std::optional<double> optional_real();
    template <typename IdType>
    IdType id() {
      const SQLite::Column value = column();
      return value.isNull() ? IdType() : IdType(value.getInt64());
    }

   private:
    SQLite::Statement& statement() { return *node_.mapped(); }
    SQLite::Column column() { return statement().getColumn(read_++); }

    Statements& cache_;
    Statements::node_type node_;
    int bound_ = 0;
    int read_ = 0;
  };

  Database(std::filesystem::path path, bool writes);

  const std::filesystem::path& path() const { return path_; }
  int64_t version();

  // Each runs `work` in a transaction, or in the one that is open. Everything below is called inside one.
  void read(const std::function<void()>& work) { transact(false, work); }
  void write(const std::function<void()>& work) { transact(true, work); }

  template <typename... Parameters>
  Query query(std::string_view sql, const Parameters&... parameters) {
    Query result = prepare(sql);
    (result.bind(parameters), ...);
    return result;
  }
  // Returns the number of rows changed.
  template <typename... Parameters>
  int execute(std::string_view sql, const Parameters&... parameters) {
    query(sql, parameters...).next();
    return connection_->getChanges();
  }
  // The first column of the first row, if there is one.
  template <typename... Parameters>
  std::optional<int64_t> integer(std::string_view sql, const Parameters&... parameters) {
    Query rows = query(sql, parameters...);
    return rows.next() ? std::optional(rows.integer()) : std::nullopt;
  }
  int64_t last_id() const { return connection_->getLastInsertRowid(); }

 private:
  void connect();
  int open_file();
  void migrate();
  void stand_in();
  void transact(bool writing, const std::function<void()>& work);
  Query prepare(std::string_view sql);
  [[noreturn]] void report(const SQLite::Exception& error) const;

  std::filesystem::path path_;
  bool writes_;
  bool awaiting_file_ = false;  // an empty store in memory stands in for a file that is not there yet
  bool writable_ = false;
  bool on_network_ = false;
  std::optional<CopiedFile> copied_;  // if the connection is to a copy
  std::recursive_mutex mutex_;
  std::unique_ptr<SQLite::Database> connection_;
  Statements statements_;  // after the connection, which must outlive them
  bool in_transaction_ = false;
  int64_t data_version_ = 0;
  int64_t changes_seen_ = 0;
};

}  // namespace tilesmith
