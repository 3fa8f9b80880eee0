// The rules that arrange loops.
#pragma once

#include "search/sketch.h"

namespace tilesmith {

// Suits any stage. It also places and arranges the producers that join the stage's group.
bool tile_stage(Sketch& sketch, StageId stage);

// For a product in which a spatial axis picks, through a table, the part of the dense operand that it reads.
bool tile_sparse_product(Sketch& sketch, StageId stage);

}  // namespace tilesmith
