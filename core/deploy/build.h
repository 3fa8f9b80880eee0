// From a program and its schedules to a library and its packed weights. Export, `run` and `bench` all start here.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "schedule/steps.h"
#include "target/target.h"
#include "tasks/program.h"

namespace tilesmith {

struct BuildOptions {
  Target target;
  std::optional<std::filesystem::path> cache;  // the compile cache's folder, if it is on
  std::string runner;    // a shell command that starts the runner that loads the library; if empty, one runs here
  std::stop_token stop;  // a request throws Cancelled
  // Called from any thread, one call at a time, with "compiling", "packing" or "checking".
  std::function<void(std::string_view activity, int64_t done, int64_t total)> progress;
};

// Where sizes vary, its figures are those of the bound: what is reserved, and not what a run touches.
struct BuiltLibrary {
  std::string prefix;
  Bytes shared_library;
  Bytes static_library;
  int64_t weights_bytes = 0;
  int64_t workspace_bytes = 0;
  int64_t peak_live_bytes = 0;  // what no plan of the workspace could go below
  int cached_kernels = 0;
  std::vector<int64_t> live_bytes;  // of the workspace, in each call
  int64_t local_bytes = 0;          // of each thread's own scratch
  int64_t state_bytes = 0;
  std::vector<Size> scratch_bytes = {};  // follows Program::tasks
};

// The same, with the workspace's three figures as they are in one run. `live_bytes` follows the calls of program_at().
BuiltLibrary library_at(BuiltLibrary library, const Program& program, const SizeValues& sizes);

// `schedules` follows Program::tasks. `prefix` is a C identifier. Throws UserError if a schedule does not fit its task.
BuiltLibrary build_library(const Program& program, const std::vector<Steps>& schedules, const std::string& prefix,
                           const std::filesystem::path& weights_file, const BuildOptions& options);

}  // namespace tilesmith
