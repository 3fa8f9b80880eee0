// The fastest that this machine can multiply, add and read.
#pragma once

#include <span>

#include "runner/loaded_kernel.h"
#include "runner/messages.h"

namespace tilesmith {

// With the target's vectors and threads. Throws UserError if this machine lacks its instructions.
message::Rates time_bare_loops(const Target& target);

// Adds one turn to `times`. `buffers` follow BareWork::bytes, and `before` puts the caches in the kernel's state.
void time_bare_turn(ThreadPool& pool, const BareWork& work, std::span<const ByteView> buffers,
                    std::span<const ts_step> before, BareTimes& times);

// Keeps every thread multiplying for `seconds`, which wakes them and brings their cores up to speed.
void warm_up(ThreadPool& pool, double seconds);

}  // namespace tilesmith
