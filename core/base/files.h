// Whole files and well-known folders. Failures throw UserError with the path and the system's reason.
#pragma once

#include <filesystem>

#include "base/bytes.h"

namespace tilesmith {

Bytes read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, ByteView content);
inline void write_file(const std::filesystem::path& path, std::string_view text) {
  write_file(path, as_byte_view(text));
}

// The folder of the running executable, where the workers are.
std::filesystem::path program_folder();

// tilesmith/ under XDG_DATA_HOME and XDG_CACHE_HOME. Neither is created.
std::filesystem::path data_folder();
std::filesystem::path cache_folder();

// A new, empty folder that is removed with all that it holds.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace tilesmith
