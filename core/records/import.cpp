#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <utility>

#include "base/file_kind.h"
#include "records/exchange.h"
#include "records/record_lines.h"
#include "records/rows.h"
#include "records/timing_log.h"

namespace tilesmith {
namespace {

using nlohmann::json;

constexpr size_t kRecordsPerCommit = 1000;  // few enough that a tuner on the same store hardly waits
constexpr int64_t kBadLinesKept = 100;

// Adds records to a store in batches.
class Importer {
 public:
  Importer(Store& store, std::string label) : store_(store), database_(store.database()), label_(std::move(label)) {}

  void add(Record record) {
    pending_.push_back(std::move(record));
    if (pending_.size() == kRecordsPerCommit) flush();
  }

  void flush() {
    store_.transaction([&] {
      for (Record& record : pending_) put(record);
    });
    pending_.clear();
  }

  void define(const Definitions& definitions) {
    for (const auto& [task, definition] : definitions.tasks) put_task(database_, task, definition);
    for (const StoredModel& model : definitions.models) put(model);
    for (auto [run, models, estimates] : definitions.runs) {
      for (const StoredModel& model : models) run.models.push_back(put(model));
      put_run(database_, run, estimates);
    }
  }

  ImportReport report;

 private:
  ModelId put(const StoredModel& model) {
    for (const auto& entry : model.tasks) put_task(database_, {.key = entry.task, .name = entry.task}, std::nullopt);
    return put_model(database_, model);
  }

  void put(Record& record) {
    Trial& trial = record.trial;
    define(record.definitions);
    // A line stands without the one that defined its task or run: the key is all that an export needs.
    put_task(database_,
             {.key = trial.task,
              .name = record.task_name,
              .from_tvm = trial.platform.from_tvm(),
              .sizes = record.task_sizes},
             std::nullopt);
    const Standing before = store_.standing(trial.task, trial.platform);
    const double best_before_import =
        best_before_import_.try_emplace({trial.task, trial.platform}, before.best_ms).first->second;
    const auto beats = [&](double ms) { return trial.status == TrialStatus::Ok && (ms == 0 || trial.ms < ms); };

    if (const auto id = database_.integer("SELECT id FROM trials WHERE uid = ?", trial.uid)) {
      ++report.duplicates;
      trial.id = TrialId(*id);
      if (!database_.integer("SELECT 1 FROM trials WHERE id = ? AND status = 'ok'", trial.id)) return;
    } else {
      ++report.added;
      const bool from_log = record.run_uid.empty();
      if (from_log) trial.improved = beats(before.best_ms);
      trial.run = from_log ? log_run(trial) : put_run(database_, {.uid = record.run_uid, .platform = trial.platform});
      trial.id = put_trial(database_, trial);
      // The source's own choice outranks its lower times, which it may have found to be luck.
      if (record.best && beats(best_before_import)) {
        store_.set_best(trial.id);
        settled_.insert({trial.task, trial.platform});
      } else if (trial.improved && beats(before.best_ms) && !settled_.contains({trial.task, trial.platform})) {
        store_.set_best(trial.id);
      }
    }
    if (record.pinned && !before.pinned.valid()) store_.pin(trial.id);
    if (record.baseline && !before.baseline.valid()) store_.set_baseline(trial.id);
  }

  // The new lines of a TVM log make one run for each platform.
  RunId log_run(Trial& trial) {
    const StoredRun first{.uid = trial.uid,
                          .kind = "tvm",
                          .label = label_,
                          .platform = trial.platform,
                          .started = trial.created,
                          .ended = "imported"};
    StoredRun& run = log_runs_.try_emplace(trial.platform, first).first->second;
    trial.seconds = std::max(0.0, trial.created - run.started);
    run.seconds = std::max(run.seconds, trial.seconds);
    run.updated = run.started + run.seconds;
    return put_run(database_, run);
  }

  using Place = std::pair<std::string, Platform>;

  Store& store_;
  Database& database_;
  std::string label_;
  std::vector<Record> pending_;
  std::map<Place, double> best_before_import_;
  std::set<Place> settled_;
  std::map<Platform, StoredRun> log_runs_;
};

// A line ends with LF, CRLF or CR. JSON has none of them inside a string.
class LineReader {
 public:
  explicit LineReader(std::istream& in) : in_(in) {}

  // Without its indentation or a byte-order mark, which joining files leaves on any line.
  std::optional<std::string_view> next() {
    if (rest_.empty()) {
      if (!std::getline(in_, text_)) return std::nullopt;
      rest_ = text_;
    }
    std::string_view line = rest_.substr(0, rest_.find('\r'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
  }

 private:
  static constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

  std::istream& in_;
  std::string text_;
  std::string_view rest_;
};

// Why the first line of a file is no record, where that is because the file is of another kind.
std::string other_kind(std::string_view line) {
  constexpr std::string_view kForm = "records are JSON Lines, with one object on each line";
  const FileKind kind = file_kind(line);
  if (kind == FileKind::JsonArray) return fmt::format("it is a JSON array, and {}; `jq -c '.[]'` converts it", kForm);
  if (line.substr(0, line.find_last_not_of(" \t") + 1) == "{") {
    return fmt::format("it is JSON that is spread over several lines, and {}; `jq -c .` converts it", kForm);
  }
  return std::string(kind == FileKind::Records || kind == FileKind::JsonObject ? "" : file_kind_text(kind));
}

Result<Record> parse_line(std::string_view text) {
  try {
    const json line = parse_shallow(text);
    if (line.contains("format")) return parse_record(line);
    if (line.contains("i")) return parse_tvm_record(line);
    if (!line.is_object()) return refuse("a JSON {}, where a record is an object", line.type_name());
    if (line.contains("config")) return refuse("a line of an AutoTVM log; only auto_scheduler's logs are read");
    return refuse("neither a Tilesmith record nor a line of a TVM auto_scheduler log");
  } catch (const UserError& error) {
    return Refusal{error.what()};
  } catch (const json::parse_error& error) {
    if (error.byte > text.size()) return refuse("the JSON ends too soon: the line is cut short, or broken in two");
    return refuse("not JSON in UTF-8, at column {}", error.byte);
  } catch (const json::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.KIND.NUMBER] cause"
    return refuse("malformed record: {}", what.substr(what.find(' ') + 1));
  }
}

}  // namespace

ImportReport import_records(Store& store, std::istream& in, const std::string& name) {
  Importer importer(store, std::filesystem::path(name).filename().string());
  ImportReport& report = importer.report;
  LineReader lines(in);
  bool is_first = true;
  for (int64_t number = 1; const std::optional<std::string_view> text = lines.next(); ++number) {
    if (text->starts_with('#')) ++report.comments;
    if (text->starts_with('#') || text->empty()) continue;
    Result<Record> record = parse_line(*text);
    if (std::exchange(is_first, false) && !record) {
      if (std::string kind = other_kind(*text); !kind.empty()) record = Refusal{std::move(kind)};
      // Of an array with a record on each line, only the last would load.
      if (file_kind(*text) == FileKind::JsonArray && !json::accept(*text)) fail("{}: {}", name, record.reason());
    }
    if (record) {
      importer.add(std::move(*record));
    } else if (++report.bad_line_count <= kBadLinesKept) {
      report.bad_lines.push_back({number, record.reason()});
    }
  }
  const int read_error = errno;
  importer.flush();
  if (in.bad()) fail("{}: {}", name, std::strerror(read_error));
  if (report.added + report.duplicates == 0 && report.bad_line_count > 0) {
    fail("{}: holds no records; line {}: {}", name, report.bad_lines[0].number, report.bad_lines[0].reason);
  }
  return report;
}

ImportReport import_records(Store& store, const std::filesystem::path& file) {
  std::ifstream in(file, std::ios::binary);
  if (!in) fail("{}: {}", file.string(), std::strerror(errno));
  return import_records(store, in, file.string());
}

ImportReport merge_store(Store& store, const std::filesystem::path& other) {
  require_store(other);
  const Store source(other, Store::Access::Read);
  Importer importer(store, other.filename().string());
  source.database().read([&] {
    RecordWriter writer(source, false);
    source.for_each_trial({}, [&](const Trial& trial) { importer.add(parse_record(writer.line(trial))); });
    importer.flush();
    store.transaction([&] {
      importer.define(parse_definitions(writer.remaining_definitions()));
      merge_timing_log(store, source);
      for (auto row = source.database().query("SELECT model, sizes FROM remembered_sizes"); row.next();) {
        const std::string model = row.text();
        store.database().execute("INSERT OR IGNORE INTO remembered_sizes VALUES (?, ?)", model, row.text());
      }
    });
  });
  return importer.report;
}

}  // namespace tilesmith
