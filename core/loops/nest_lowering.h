// Lowers one stage's loops, with the stages and packs that are attached to them.
#pragma once

#include "loops/point.h"

namespace tilesmith {

void lower_stage(PhaseContext& context, StageId stage);

// Fills a packed copy in a phase of its own.
void lower_pack(PhaseContext& context, const step::Pack& pack);

}  // namespace tilesmith
