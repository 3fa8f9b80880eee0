// A file that appears whole or not at all, whether a write fails or the process is killed.
//
//  1. The content goes to a nameless file in the destination's folder, which commit() renames into place.
//  2. A link is followed, and stays a link. A file that is replaced passes on its permissions and, where we may set
//     them, its owners. One that we may not write is refused.
//  3. What cannot be replaced is written directly: a pipe, a device, or an open descriptor such as /dev/stdout.
//  4. Failures throw UserError with the path and the system's reason.
#pragma once

#include <filesystem>
#include <list>

#include "base/bytes.h"

namespace tilesmith {

class WholeFile {
 public:
  explicit WholeFile(std::filesystem::path path);
  ~WholeFile();  // without commit(), leaves the destination as it was
  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;

  bool replaces() const { return !destination_.empty(); }  // or else writes directly
  void write(ByteView bytes);
  void commit();

 private:
  void open_beside();
  void link_beside();
  [[noreturn]] void refuse() const;

  std::filesystem::path path_;         // as messages give it
  std::filesystem::path destination_;  // past any links; empty when it is written directly
  std::filesystem::path temporary_;    // empty while the file has no name
  int descriptor_ = -1;
};

// Files that belong together, so that a failed write leaves no mixture of old and new. Each holds a descriptor until
// commit(), so past a few hundred they are committed in groups.
class WholeFiles {
 public:
  void add(const std::filesystem::path& path, ByteView content);
  void commit();

 private:
  std::list<WholeFile> files_;
};

}  // namespace tilesmith
