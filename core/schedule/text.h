// Schedules for people to read.
#pragma once

#include <string>
#include <vector>

#include "schedule/state.h"

namespace tilesmith {

std::string_view to_string(LoopKind kind);  // "serial", "parallel", "unrolled", "vector"

// "i" for an axis with one loop; otherwise "i.0", "i.1", ...
std::string loop_name(const State& state, StageId stage, LoopRef loop);

// A line for each step, such as "tile C i 4 6". `state` is what the steps gave, and supplies the names.
std::vector<std::string> step_lines(const State& state, const Steps& steps);

// The loop nest as indented pseudo-code.
std::string to_text(const State& state);

}  // namespace tilesmith
