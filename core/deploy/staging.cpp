#include "deploy/staging.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/files.h"

namespace tilesmith {

namespace fs = std::filesystem;

Descriptor nameless_file() {
  const TemporaryFolder folder;
  Descriptor file(open((folder.path() / "file").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file.is_open()) fail("cannot write in {}: {}", folder.path().string(), std::strerror(errno));
  return file;
}

Staging::Staging(fs::path destination)
    : destination_(std::move(destination)), staged_(destination_ / ".tilesmith-staging") {
  std::error_code error;
  made_destination_ = fs::create_directories(destination_, error);
  if (error) fail("cannot make the folder {}: {}", destination_.string(), error.message());
  lock_ = Descriptor(open(destination_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail("another export is being written to {}", destination_.string());
  }
  fs::remove_all(staged_, error);
  if (!fs::create_directory(staged_, error)) fail("cannot write in {}: {}", destination_.string(), error.message());
}

Staging::~Staging() {
  std::error_code ignored;
  fs::remove_all(staged_, ignored);
  if (made_destination_) fs::remove(destination_, ignored);  // only if it is still empty
  flock(lock_.number(), LOCK_UN);                            // a child that is starting may share the descriptor
}

void Staging::commit(const std::vector<std::string>& names) {
  std::vector<std::pair<fs::path, fs::path>> moves;
  // Held open, an old file is not freed until all are replaced, so each rename takes microseconds.
  std::vector<Descriptor> old_files;
  for (const std::string& name : names) {
    const auto& [from, to] = moves.emplace_back(path(name), destination_ / name);
    std::error_code ignored;
    if (fs::is_directory(to, ignored)) fail("cannot write {}: it is a folder", to.string());
    old_files.emplace_back(open(to.c_str(), O_PATH | O_CLOEXEC));
    if (const Descriptor file(open(from.c_str(), O_RDONLY | O_CLOEXEC)); fdatasync(file.number()) != 0) {
      fail("cannot write {}: {}", to.string(), std::strerror(errno));
    }
  }
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    for (const auto& [from, to] : moves) {
      if (std::rename(from.c_str(), to.c_str()) != 0) _exit(errno);
    }
    _exit(0);
  }
  if (child < 0) fail("cannot start a process: {}", std::strerror(errno));
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) {
    fail("cannot replace the files in {}: {}", destination_.string(),
         std::strerror(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR));
  }
}

}  // namespace tilesmith
