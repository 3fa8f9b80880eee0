// How wide each of a phase's registers is in the machine.
#pragma once

#include <vector>

#include "loops/kernel.h"

namespace tilesmith {

// By register: its own lanes, except for an accumulator whose products share a broadcast with a wider one's. That is
// held as wide, since LLVM would otherwise merge the narrow sum into the broadcast's register and spill the tile.
std::vector<int> held_lanes(const ir::Phase& phase);

}  // namespace tilesmith
