#include "peers/environment.h"

#include <utility>

#include "base/cancel.h"
#include "base/files.h"

namespace tilesmith {
namespace {

constexpr double kPatienceSeconds = 900;

void run_command(const std::string& what, const std::string& command,
                 const std::function<void(const std::string&)>& on_line, const std::stop_token& stop) {
  // The shell's own end says how the command ended, however long Python takes to exit.
  Process process(command + " </dev/null 2>&1; exit $?");
  std::string line;
  std::string last;
  for (char letter = 0; process.read(std::as_writable_bytes(std::span(&letter, 1)), kPatienceSeconds, stop) ==
                        Process::Transfer::Done;) {
    if (letter != '\n') {
      line += letter;
    } else if (!line.empty()) {
      on_line(last = std::exchange(line, {}));
    }
  }
  throw_if_stopped(stop);
  if (process.end() != ending_of(0)) fail("cannot {}: {}", what, last);
}

}  // namespace

std::filesystem::path private_environment() { return data_folder() / "peers"; }

std::string install_peers(const PeerOptions& options, const std::filesystem::path& folder,
                          const std::function<void(const std::string&)>& on_line, const std::stop_token& stop) {
  std::string packages;
  for (const std::string& name : options.names) {
    peer_title(name);
    packages += " " + name;
  }
  const std::string python = (folder / "bin/python").string();
  if (options.python != python) {
    on_line("Making an environment in " + folder.string());
    run_command("make a virtual environment",
                fmt::format("{} -I -m venv {}", shell_quoted(options.python.empty() ? "python3" : options.python),
                            shell_quoted(folder.string())),
                on_line, stop);
  }
  run_command("install" + packages,
              shell_quoted(python) + " -I -u -m pip install --no-input --disable-pip-version-check --progress-bar off" +
                  packages,
              on_line, stop);
  return python;
}

}  // namespace tilesmith
