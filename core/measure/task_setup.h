// What a runner needs in order to try a task's kernels: inputs, as seeds, and some of the right outputs.
#pragma once

#include "runner/messages.h"
#include "tasks/program.h"

namespace tilesmith {

// Fills in all but `threads` and `reference`.
message::SetTask describe_task(const Task& task);

}  // namespace tilesmith
