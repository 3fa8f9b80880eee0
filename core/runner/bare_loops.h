// The fastest that this machine can multiply, add and read.
#pragma once

#include "runner/messages.h"

namespace tilesmith {

// With the target's vectors and threads. Throws UserError if this machine lacks its instructions.
message::Rates time_bare_loops(const Target& target);

}  // namespace tilesmith
