#include "cli/shell.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <cstdlib>

#include "runner/process.h"
#include "support/environment.h"

namespace tilesmith::testing {

Outcome Shell::run(const std::string& script) const {
  write_file(path(".script"), script);
  const std::string command = fmt::format(
      R"(cd {} && HOME="$PWD" XDG_DATA_HOME="$PWD/data" XDG_CACHE_HOME="$PWD/cache" TERM=xterm PATH={}:"$PATH" SOURCE={} )"
      "bash -e -o pipefail .script </dev/null >.out 2>.err",
      shell_quoted(path("").string()), shell_quoted(program_folder().string()), shell_quoted(source_folder().string()));
  const int status = std::system(command.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, text_of(".out"), text_of(".err")};
}

std::string Shell::output(const std::string& script) const {
  const Outcome outcome = run(script);
  EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.err;
  return outcome.out;
}

}  // namespace tilesmith::testing
