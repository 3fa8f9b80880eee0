// Chooses which operands a stage packs and prefetches, once its loops are arranged.
#pragma once

#include "search/sketch.h"
#include "search/stage_profile.h"

namespace tilesmith {

struct PackSite {
  size_t item_start = 0;       // the position of the first loop inside an item
  bool has_producers = false;  // which are computed in each item, so an input cannot be packed before the stage
  bool panel_first = false;
};

void choose_packs(Sketch& sketch, const StageProfile& profile, const PackSite& site);

// Decides whether narrow panels are widened in a pack of their own, and not in each register tile. It comes before the
// other decisions on the stage, and gives the profile that they should see.
StageProfile choose_widening(Sketch& sketch, StageProfile profile);

}  // namespace tilesmith
