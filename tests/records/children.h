// Other processes that use a store.
#pragma once

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <string>

#include "records/fixture.h"

namespace tilesmith::testing {

// Runs `work` in a process of its own, which exits with 0 if it returns true.
inline pid_t start(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child != 0) return child;
  bool good = false;
  const std::string error = error_of([&] { good = work(); });
  fmt::print(stderr, "{}", error);
  _exit(good ? 0 : 1);
}

inline bool succeeds(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace tilesmith::testing
