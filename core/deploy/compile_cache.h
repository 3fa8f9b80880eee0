// Compiled kernels on disk, by name. The cache only saves time: a damaged entry or a full disk is just a miss.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/bytes.h"

namespace tilesmith {

// For use from any number of threads and processes at once.
class CompileCache {
 public:
  explicit CompileCache(std::filesystem::path folder);

  std::optional<Bytes> find(const std::string& name) const;
  void store(const std::string& name, ByteView object) const;
  // Removes all but the `kept` entries that were last used.
  void trim(size_t kept = 4000) const;

 private:
  std::filesystem::path path_of(const std::string& name) const;

  std::filesystem::path folder_;
  std::string compiler_;
};

}  // namespace tilesmith
