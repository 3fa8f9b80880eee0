// The linker runs in a builder, so it can do the application no harm.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "deploy/build.h"
#include "deploy/networks.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;

BuiltLibrary build(const TemporaryFolder& folder) {
  const Program program = scaling({1, 2, 3, 4});
  return build_library(program, default_steps(program, host_target()), "net", folder.path() / "w", {host_target()});
}

std::vector<sighandler_t> signal_handlers() {
  std::vector<sighandler_t> handlers;
  for (int number = 1; number < SIGRTMIN; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

// In a new process, where no other test has linked.
TEST(Linking, LeavesTheSignalHandlersAlone) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto leaves_them = [] {
    const std::vector<sighandler_t> before = signal_handlers();
    build(TemporaryFolder());
    return signal_handlers() == before;
  };
  EXPECT_EXIT(std::_Exit(leaves_them() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

TEST(Linking, ThatCannotWriteIsAnErrorAndNotTheEnd) {
  const TemporaryFolder folder;
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit room_for_the_weights{1024, before.rlim_max};
  std::string message;
  setrlimit(RLIMIT_FSIZE, &room_for_the_weights);
  try {
    build(folder);
  } catch (const UserError& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_THAT(message, HasSubstr("cannot link libnet.so"));
  EXPECT_FALSE(build(folder).shared_library.empty());
}

}  // namespace
}  // namespace tilesmith::testing
