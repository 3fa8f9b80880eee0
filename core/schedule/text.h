// Schedules for people to read.
#pragma once

#include <string>
#include <vector>

#include "schedule/state.h"

namespace tilesmith {

std::string_view to_string(LoopKind kind);      // "serial", "parallel", "unrolled", "vector"
std::string_view to_string(PrefetchKind kind);  // "packed", "rows", "results"

// "i" for an axis with one loop; otherwise "i.0", "i.1", ...
std::string loop_name(const State& state, StageId stage, LoopRef loop);

// A line for each step, such as "tile C i 4 6". `state` is what the steps gave, and supplies the names.
std::vector<std::string> step_lines(const State& state, const Steps& steps);

// Likewise for the prefetches that the schedule has by default, as the steps that would state them.
std::vector<std::string> default_step_lines(const State& state);

// Such as "strides 32, 1", if an attached stage's region has gaps between its rows. Otherwise it is empty.
std::string padding_text(const State& state, StageId stage);

// A line of the loop nest, and the part of the schedule that it shows: a loop, a pack, or else the stage.
struct NestLine {
  std::string text;
  StageId stage;
  std::optional<Loop> loop;
  TensorId packed;
};

// The loop nest as indented pseudo-code.
std::vector<NestLine> nest_lines(const State& state);
std::string to_text(const State& state);

}  // namespace tilesmith
