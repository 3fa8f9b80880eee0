// Chooses the order of a stage's spatial loops, and how they are cut into items for the caches and the threads.
#pragma once

#include <vector>

#include "search/register_tile.h"

namespace tilesmith {

struct CacheTiles {
  std::vector<int> outer_order, inner_order;
  Spans inner_counts;        // register tiles in an item, by axis; 0 where the axis has no outer loop
  bool panel_first = false;  // a panel meets all of an item's rows, rather than a tile of rows all the panels
  bool parallel = false;
};

// `group_tile` is the tile of a group's root, and otherwise empty. The `followed` axes go last, and stay whole.
CacheTiles choose_cache_tiles(Sketch& sketch, const StageProfile& profile, const RegisterTile& tile,
                              const Spans& group_tile, const std::vector<bool>& followed);

}  // namespace tilesmith
