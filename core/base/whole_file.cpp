#include "base/whole_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;  // Linux's own limit
constexpr mode_t kNewFileMode = 0666;

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

bool names_descriptor(const fs::path& file) {
  std::error_code ignored;
  return fs::equivalent(folder_of(file), "/proc/self/fd", ignored);
}

// The last link may lead to a file that does not exist yet.
fs::path past_links(fs::path file) {
  for (int links = 0; links < kMostLinks && !names_descriptor(file); ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(file, not_a_link);
    if (not_a_link) break;
    file = folder_of(file) / target;
  }
  return file;
}

// The standard streams keep the position that the shell gave them, so that `>>` appends.
int open_directly(const fs::path& file) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (names_descriptor(file) && file.filename() == std::to_string(stream)) return fcntl(stream, F_DUPFD_CLOEXEC, 0);
  }
  return open(file.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
}

fs::path unused_name_beside(const fs::path& file) {
  std::random_device random;
  return folder_of(file) / fmt::format(".tilesmith-{:08x}{:08x}", random(), random());
}

}  // namespace

WholeFile::WholeFile(fs::path path) : path_(std::move(path)) {
  const fs::path file = past_links(path_);
  struct stat status{};
  const bool exists = stat(file.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) refuse();
  if (names_descriptor(file) || (exists && !S_ISREG(status.st_mode))) {
    descriptor_ = open_directly(file);
  } else if (!exists || faccessat(AT_FDCWD, file.c_str(), W_OK, AT_EACCESS) == 0) {
    destination_ = file;
    open_beside();
  }
  if (descriptor_ < 0) refuse();
}

WholeFile::~WholeFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

// NFS and some others have no nameless files. There a killed process leaves a hidden one.
void WholeFile::open_beside() {
  descriptor_ = open(folder_of(destination_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
  if (descriptor_ >= 0 || errno != EOPNOTSUPP) return;
  temporary_ = unused_name_beside(destination_);
  descriptor_ = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
}

void WholeFile::link_beside() {
  temporary_ = unused_name_beside(destination_);
  const std::string source = fmt::format("/proc/self/fd/{}", descriptor_);
  if (linkat(AT_FDCWD, source.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) refuse();
}

void WholeFile::write(ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) refuse();
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

void WholeFile::commit() {
  if (struct stat old{}; replaces() && stat(destination_.c_str(), &old) == 0) {
    // Only root may give a file away, and some file systems have no permissions.
    if (fchown(descriptor_, old.st_uid, old.st_gid) != 0) std::ignore = fchown(descriptor_, -1, old.st_gid);
    fchmod(descriptor_, old.st_mode & ALLPERMS);
    // Or else a power cut could take the old content and the new.
    if (fdatasync(descriptor_) != 0) refuse();
  }
  if (replaces() && temporary_.empty()) link_beside();
  if (close(std::exchange(descriptor_, -1)) != 0) refuse();
  if (replaces() && std::rename(temporary_.c_str(), destination_.c_str()) != 0) refuse();
  temporary_.clear();
}

void WholeFile::refuse() const {
  const int error = errno;
  const bool is_folder = error == EACCES && replaces();
  fail("cannot write {}: {}{}", path_.string(), std::strerror(error), is_folder ? " in its folder" : "");
}

void WholeFiles::add(const fs::path& path, ByteView content) {
  constexpr size_t kMostOpen = 256;
  if (files_.size() == kMostOpen) commit();
  files_.emplace_back(path).write(content);
}

void WholeFiles::commit() {
  for (WholeFile& file : files_) file.commit();
  files_.clear();
}

}  // namespace tilesmith
