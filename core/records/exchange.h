// Moves records between stores and files. A round trip loses nothing, and doing a thing twice adds nothing.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

#include "records/store.h"

namespace tilesmith {

// Writes JSON Lines, a line for each trial. The first line that needs a task or a run also holds it.
// Both return the number of lines.
int64_t export_records(const Store& store, const TrialFilter& filter, std::ostream& out);
// Only each task's best trial on each platform, and its pinned one, in an order that suits version control.
int64_t distill_records(const Store& store, const TrialFilter& filter, std::ostream& out);

// A mistyped path would read as an empty store. Throws UserError unless a file with content is there.
void require_store(const std::filesystem::path& path);

// Writes one of the two above to a file, whole or not at all. Throws UserError if the store does not exist, if the file
// is the store, or if it has content and there is nothing to replace that with.
using RecordsFunction = int64_t (*)(const Store&, const TrialFilter&, std::ostream&);
int64_t save_records(const Store& store, const TrialFilter& filter, RecordsFunction records,
                     const std::filesystem::path& file);

// Each line that is not blank is in one of these counts.
struct ImportReport {
  struct BadLine {
    int64_t number = 0;  // from 1
    std::string reason;
  };

  int64_t added = 0;
  int64_t duplicates = 0;
  int64_t comments = 0;  // lines that start with #
  int64_t bad_line_count = 0;
  std::vector<BadLine> bad_lines;  // the first hundred
};

// Reads our lines and those of TVM's auto_scheduler, told apart by content. A bad line does not stop the rest.
// Throws UserError if the file cannot be read, or if it has bad lines and no good one.
ImportReport import_records(Store& store, const std::filesystem::path& file);
ImportReport import_records(Store& store, std::istream& in, const std::string& name);

// Adds all of another store, which is only read.
ImportReport merge_store(Store& store, const std::filesystem::path& other);

// A line for each step of a TVM trial, such as "split stage 3 iterator 8 extent 28 lengths [1,7,1] inner_to_outer 1".
std::vector<std::string> tvm_step_lines(const Trial& trial);

}  // namespace tilesmith
