// The fastest that this machine can multiply, add and read.
#pragma once

#include "runner/loaded_kernel.h"
#include "runner/messages.h"

namespace tilesmith {

// With the target's vectors and threads. Throws UserError if this machine lacks its instructions.
message::Rates time_bare_loops(const Target& target);

// Keeps every thread multiplying for `seconds`, which wakes them and brings their cores up to speed.
void warm_up(ThreadPool& pool, double seconds);

}  // namespace tilesmith
