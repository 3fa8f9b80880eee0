// The names of CPU features, and which of them go with an instruction set.
#pragma once

#include <string_view>

#include "target/target.h"

namespace tilesmith {

// Those that a core with this instruction set may have.
CpuFeatures possible_features(Isa isa);

// Applies "+FEATURE" and "+noFEATURE" in order. Throws a usage error that lists the features.
void change_features(Target& target, std::string_view changes);

}  // namespace tilesmith
