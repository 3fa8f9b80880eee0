#include "mocks/mocks.h"

#include <chrono>
#include <cstring>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "runner/statistics.h"
#include "runner/worker.h"

namespace tilesmith::testing {

message::TrialLibrary faulty_library(const std::string& fault) {
  constexpr std::string_view kMark = "the fault's name goes here";
  static const Bytes original = read_file(program_folder() / "libfaulty_kernel.so");
  Bytes content = original;
  check(fault.size() <= kMark.size(), "the fault's name fits");
  for (size_t at = 0; (at = as_text(content).find(kMark, at)) != std::string_view::npos; at += kMark.size()) {
    std::memcpy(&content[at], fault.c_str(), fault.size() + 1);
  }
  return {fault, content, {1, 1}};
}

std::string mock_worker(const std::string& arguments) { return worker_program("mock_worker") + " " + arguments; }

std::vector<pid_t> descendants_of(pid_t process) {
  std::vector<pid_t> found;
  std::error_code gone;
  for (const auto& thread : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", process), gone)) {
    std::ifstream children(thread.path() / "children");
    for (pid_t child = 0; children >> child;) {
      found.push_back(child);
      for (const pid_t below : descendants_of(child)) found.push_back(below);
    }
  }
  return found;
}

bool is_running(pid_t process) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), status);
  return !status.empty() && status[status.rfind(')') + 2] != 'Z';
}

bool eventually(const std::function<bool()>& condition) {
  for (const Stopwatch waited; waited.seconds() < 30; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    if (condition()) return true;
  }
  return false;
}

}  // namespace tilesmith::testing
