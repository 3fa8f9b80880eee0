// Preloaded into a program, this fails one of its calls that put a file into FAULT_FOLDER: the one numbered FAULT_CALL.
// It finds the disk full, or with FAULT_WAY=kill ends the process. It leaves the folder FAULT_MARK to say that it did.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool strikes(const char* file) {
  static atomic_long calls;
  const char* folder = getenv("FAULT_FOLDER");
  const char* call = getenv("FAULT_CALL");
  const char* mark = getenv("FAULT_MARK");
  const char* way = getenv("FAULT_WAY");
  if (folder == NULL || call == NULL || mark == NULL || way == NULL) return false;
  if (strncmp(file, folder, strlen(folder)) != 0 || ++calls != strtol(call, NULL, 10)) return false;
  mkdir(mark, S_IRWXU);
  if (strcmp(way, "kill") == 0) raise(SIGKILL);
  errno = ENOSPC;
  return true;
}

static bool strikes_descriptor(int descriptor) {
  char link[32];
  char file[PATH_MAX] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, file, sizeof file - 1) > 0 && strikes(file);
}

// The file may not exist yet, so its folder decides.
static bool strikes_name(const char* name) {
  char folder[PATH_MAX];
  char absolute[PATH_MAX];
  const char* slash = strrchr(name, '/');
  snprintf(folder, sizeof folder, "%.*s", slash == NULL ? 0 : (int)(slash - name), name);
  return realpath(folder, absolute) != NULL && strikes(absolute);
}

ssize_t write(int fd, const void* buf, size_t n) {
  return strikes_descriptor(fd) ? -1 : syscall(SYS_write, fd, buf, n);
}

ssize_t pwrite(int fd, const void* buf, size_t n, off_t offset) {
  return strikes_descriptor(fd) ? -1 : syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fdatasync(int fildes) { return strikes_descriptor(fildes) ? -1 : (int)syscall(SYS_fdatasync, fildes); }

int linkat(int fromfd, const char* from, int tofd, const char* to, int flags) {
  return strikes_name(to) ? -1 : (int)syscall(SYS_linkat, fromfd, from, tofd, to, flags);
}

int rename(const char* old, const char* new) { return strikes_name(new) ? -1 : renameat(AT_FDCWD, old, AT_FDCWD, new); }
