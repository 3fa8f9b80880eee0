// Leads from the lines of a loop nest to their machine code.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/schedule_report.h"

namespace tilesmith {

namespace ir {
struct Kernel;
}

// For each line of to_text(state). `kernel` is the state lowered, and `assembly` its kernel_assembly().
std::vector<LineCode> code_of_lines(const State& state, const ir::Kernel& kernel, const Target& target,
                                    std::string_view assembly);

// The instructions of every loop that is called `name`, which is LOOP or STAGE:LOOP, with the labels among them and
// "..." where other code lies between. The refusal lists the loops that there are.
Result<std::string> assembly_of_loop(const ScheduleReport& report, std::string_view name);

}  // namespace tilesmith
