// Files that a killed process does not leave half written.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runner/descriptor.h"

namespace tilesmith {

// An empty temporary file with no name, so nothing is left of it once it is closed. Use it by Descriptor::path().
Descriptor nameless_file();

// Replaces a set of files in a folder all at once.
// New files are written in a hidden folder inside the destination, which keeps its identity and its other files.
// Without commit() nothing changes. What a killed process leaves there, the next one removes.
class Staging {
 public:
  // Makes the destination if need be. Throws UserError if that fails, or if another process is writing there.
  explicit Staging(std::filesystem::path destination);
  ~Staging();

  std::filesystem::path path(const std::string& name) const { return staged_ / name; }

  // Once begun, this completes even if the process is killed.
  void commit(const std::vector<std::string>& names);

 private:
  std::filesystem::path destination_;
  std::filesystem::path staged_;
  bool made_destination_ = false;
  Descriptor lock_;
};

}  // namespace tilesmith
