#include "base/files.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/whole_file.h"

namespace tilesmith {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

std::filesystem::path xdg_folder(const char* variable, const char* under_home) {
  if (const char* folder = std::getenv(variable); folder != nullptr && *folder != '\0') {
    return std::filesystem::path(folder) / "tilesmith";
  }
  const char* home = std::getenv("HOME");
  if (home == nullptr) fail("neither {} nor HOME is set", variable);
  return std::filesystem::path(home) / under_home / "tilesmith";
}

}  // namespace

Bytes read_file(const std::filesystem::path& path) {
  std::error_code error;
  Bytes content;
  if (const auto size = std::filesystem::file_size(path, error); !error) content.resize(size);
  if (error) fail("cannot read {}: {}", path.string(), error.message());
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file || (!content.empty() && std::fread(content.data(), content.size(), 1, file.get()) != 1)) {
    fail("cannot read {}: {}", path.string(), std::strerror(errno));
  }
  return content;
}

void write_file(const std::filesystem::path& path, ByteView content) {
  WholeFile file(path);
  file.write(content);
  file.commit();
}

std::filesystem::path program_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

std::filesystem::path data_folder() { return xdg_folder("XDG_DATA_HOME", ".local/share"); }

std::filesystem::path cache_folder() { return xdg_folder("XDG_CACHE_HOME", ".cache"); }

TemporaryFolder::TemporaryFolder(const std::filesystem::path& parent) {
  std::string name = (parent / ".tilesmith-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) fail("cannot make a folder in {}: {}", parent.string(), std::strerror(errno));
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tilesmith
