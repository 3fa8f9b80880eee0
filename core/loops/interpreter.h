// Runs the loop IR without compiling it. Export packs weights this way, so that it needs no code for the target.
#pragma once

#include <cstddef>
#include <span>

#include "loops/kernel.h"

namespace tilesmith {

// `arguments` are the DAG's and then the prepared buffers; one that the phases do not touch may be empty.
// An access that leaves its buffer throws InternalError.
void interpret(const ir::PhaseList& phases, std::span<const std::span<std::byte>> arguments);

}  // namespace tilesmith
