// Notices about a build's schedules.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "arguments.h"
#include "session/model.h"
#include "terminal.h"
#include "tune/selection.h"

namespace tilesmith::cli {

// Names each task that does not get the schedule that it usually would.
inline void explain_substitutes(const Arguments& arguments, const Model& model,
                                const std::vector<Selection>& selections) {
  for (size_t task = 0; task < selections.size(); ++task) {
    const Selection& selection = selections[task];
    const std::string& name = model.program.tasks[task].name;
    if (selection.passed_over.valid()) {
      const std::string taken = selection.missed() ? fmt::format("a {} direct schedule", to_string(selection.source))
                                                   : fmt::format("the direct trial {}", selection.trial.value);
      print_notice(arguments, fmt::format("{}: trial {} uses Winograd, so {} takes its place.", name,
                                          selection.passed_over.value, taken));
    }
    if (!selection.fallback.empty())
      print_notice(arguments, fmt::format("{}: its default is plain loops: {}.", name, selection.fallback));
  }
}

}  // namespace tilesmith::cli
