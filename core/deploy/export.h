// Writes the folder that a user ships: libraries, header, weights, example, Python module and manifest.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "deploy/build.h"
#include "deploy/size_survey.h"

namespace tilesmith {

struct ShippedSchedule {
  enum class Source { Default, Borrowed, Tuned };

  Steps steps;
  Source source = Source::Default;
  std::string note;       // for the manifest: why it is not tuned, or whose it is
  bool searched = false;  // more than the task's default schedule was timed
};

std::string_view to_string(ShippedSchedule::Source source);  // "default", "borrowed" or "tuned"

struct ExportSummary {
  std::string name;
  std::vector<std::filesystem::path> files;
  int64_t weights_bytes = 0;
  int64_t workspace_bytes = 0;  // at the bound, if sizes vary
  int64_t peak_live_bytes = 0;
  int cached_kernels = 0;
  bool checked = false;                    // false if this machine cannot run the target and no runner was given
  bool timed = false;                      // whether any schedule was timed on the target
  std::string notice;                      // unless both hold, a sentence that says so
  int64_t state_bytes = 0;                 // at the bound
  std::vector<RefusedSizes> refused = {};  // sizes within the ranges that get status 10
  std::string obstacle = {};  // `checked` is also false if data stopped each run that would have checked it: why
};

// A C identifier made from any text, such as a model's name: "resnet-18" gives "resnet_18".
std::string default_export_name(std::string_view text);

// `schedules` follows Program::tasks. `name` prefixes files and symbols; if empty, it comes from the program's.
// The library is reloaded and checked in a runner before it replaces what `folder` held; other files there stay.
ExportSummary export_program(const Program& program, const std::vector<ShippedSchedule>& schedules,
                             const std::filesystem::path& folder, const std::string& name, const BuildOptions& options);

}  // namespace tilesmith
