// A rule written as a user's would be, on Sketch alone. The general rule takes the block rows for a batch and puts
// them outermost, so each would fetch the whole dense operand. Here a few dense rows stay in the nearest cache while
// every block row picks from them.
#include <algorithm>

#include "search/loop_rules.h"
#include "search/stage_profile.h"

namespace tilesmith {

constexpr int64_t kMostVectors = 3;  // of columns in a register tile

bool tile_sparse_product(Sketch& sketch, StageId stage) {
  const StageProfile profile(sketch.state(), stage);
  const auto dense =
      std::ranges::find_if(profile.body, [](const Operand& operand) { return !operand.access.is_affine(); });
  if (dense == profile.body.end() || profile.spatial.size() != 3 || profile.reductions.empty()) return false;
  const int row = profile.spatial[0];
  const int block_row = profile.spatial[1];
  const int column = profile.spatial[2];
  if (dense->steps[block_row] != Operand::kIrregular || dense->steps[row] == Operand::kIrregular ||
      dense->varies(column))
    return false;

  const int64_t lanes = std::min<int64_t>(sketch.target().lanes(), profile.extents[column]);
  const int64_t vectors = std::min<int64_t>(ceil_div(profile.extents[column], lanes), kMostVectors);
  const int64_t most = (sketch.target().vector_registers() - 1 - vectors) / vectors;
  const int64_t rows = sketch.choose(stage, "rows", {most / 2, most - 2, most - 1}, most);
  const int64_t tiles = sketch.choose(stage, "row_tiles", {2, 4}, 1);
  sketch.apply(step::Tile{stage, row, {tiles, rows}});
  sketch.apply(step::Tile{stage, column, {vectors, lanes}});
  std::vector<LoopRef> order{{row, 0}, {block_row, 0}, {column, 0}, {row, 1}};
  for (const int axis : profile.reductions) order.push_back({axis, 0});
  order.insert(order.end(), {{row, 2}, {column, 1}, {column, 2}});
  sketch.apply(step::Reorder{stage, order});
  for (const int axis : {row, block_row}) sketch.apply(step::Mark{stage, {axis, 0}, LoopKind::Parallel});
  sketch.apply(step::Mark{stage, {row, 2}, LoopKind::Unrolled});
  sketch.apply(step::Mark{stage, {column, 1}, LoopKind::Unrolled});
  return sketch.apply(step::Mark{stage, {column, 2}, LoopKind::Vector});
}

}  // namespace tilesmith
