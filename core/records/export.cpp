#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>
#include <ostream>
#include <streambuf>
#include <string>

#include "base/whole_file.h"
#include "records/exchange.h"
#include "records/record_lines.h"
#include "records/rows.h"

namespace tilesmith {
namespace {

void check_written(const std::ostream& out) {
  if (!out) fail("cannot write the records: {}", std::strerror(errno));
}

class FileBuffer : public std::streambuf {
 public:
  explicit FileBuffer(WholeFile& file) : file_(file) {}

 private:
  static constexpr size_t kBytesPerWrite = 1 << 16;

  int_type overflow(int_type letter) override {
    pending_ += traits_type::to_char_type(letter);
    return letter;
  }
  std::streamsize xsputn(const char* text, std::streamsize count) override {
    pending_.append(text, count);
    if (pending_.size() >= kBytesPerWrite) sync();
    return count;
  }
  int sync() override {
    file_.write(as_byte_view(pending_));
    pending_.clear();
    return 0;
  }

  WholeFile& file_;
  std::string pending_;
};

bool has_content(const std::filesystem::path& file) {
  std::error_code error;
  return std::filesystem::file_size(file, error) > 0 && !error;
}

// By task and platform, which does not depend on the order in which a store got them.
std::vector<TrialId> chosen_trials(const Store& store) {
  std::vector<StoredTask> tasks = store.tasks();
  std::ranges::sort(tasks, {}, &StoredTask::key);
  std::vector<TrialId> chosen;
  for (const StoredTask& task : tasks) {
    for (const auto& [platform, standing] : store.standings_of(task.key)) {
      if (standing.best.valid()) chosen.push_back(standing.best);
      if (standing.pinned.valid() && standing.pinned != standing.best) chosen.push_back(standing.pinned);
    }
  }
  return chosen;
}

bool passes(const Store& store, TrialId id, TrialFilter filter) {
  filter.after = std::max(filter.after, TrialId(id.value - 1));
  filter.limit = 1;
  const std::vector<TrialRow> first = store.trial_rows(filter);
  return !first.empty() && first.front().id == id;
}

}  // namespace

int64_t export_records(const Store& store, const TrialFilter& filter, std::ostream& out) {
  int64_t count = 0;
  store.database().read([&] {
    RecordWriter writer(store, false);
    store.for_each_trial(filter, [&](const Trial& trial) {
      check_written(out << json_line(writer.line(trial)) << '\n');
      ++count;
    });
  });
  check_written(out.flush());
  return count;
}

int64_t distill_records(const Store& store, const TrialFilter& filter, std::ostream& out) {
  int64_t count = 0;
  store.database().read([&] {
    RecordWriter writer(store, true);
    for (const TrialId id : chosen_trials(store)) {
      if (count == filter.limit) break;
      if (!passes(store, id, filter)) continue;
      check_written(out << json_line(writer.line(*store.trial(id))) << '\n');
      ++count;
    }
  });
  check_written(out.flush());
  return count;
}

void require_store(const std::filesystem::path& path) {
  std::error_code error;
  const bool exists = std::filesystem::exists(path, error);
  if (error) fail("{}: cannot open the store: {}", path.string(), error.message());
  if (!exists) fail("{}: there is no such store", path.string());
  if (std::filesystem::file_size(path, error) == 0)
    fail("{}: there is no such store: the file is empty", path.string());
}

int64_t save_records(const Store& store, const TrialFilter& filter, RecordsFunction records,
                     const std::filesystem::path& file) {
  require_store(store.path());
  for (const char* suffix : {"", "-wal", "-shm"}) {
    std::error_code ignored;
    if (!std::filesystem::equivalent(file, store.path().string() + suffix, ignored)) continue;
    throw UserError(fmt::format("{} is the store, so the records cannot go there", file.string()),
                    UserError::Kind::Usage);
  }
  WholeFile whole(file);
  FileBuffer buffer(whole);
  std::ostream out(&buffer);
  out.exceptions(std::ios::badbit);  // so that the file's own error passes through
  const int64_t lines = records(store, filter, out);
  if (lines == 0 && whole.replaces() && has_content(file)) {
    fail("{} has no such trials, so {} is left as it was", store.path().string(), file.string());
  }
  whole.commit();
  return lines;
}

}  // namespace tilesmith
