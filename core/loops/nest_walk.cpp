#include "loops/nest_walk.h"

#include <algorithm>
#include <utility>

#include "schedule/prefetches.h"
#include "schedule/widening_pack.h"

namespace tilesmith {

NestWalk::NestWalk(PhaseContext& phase, StageId stage_id, Stage formula, Nest arranged, const PackedView* copy)
    : context(phase),
      builder(phase.builder),
      id(stage_id),
      stage(std::move(formula)),
      nest(std::move(arranged)),
      destination(copy),
      direct(direct_prefetches(context.state, id)),
      block(nest.block_start(stage)),
      sums(block) {
  for (const Affine& origin : nest.origins) origins.push_back(origin.substitute(context.counters));
  for (const step::Pack& pack : nest.packs) packs[pack.tensor] = &context.storage.packed(pack);
  // The factor becomes a plain load, which the later of the tensor's two packs serves.
  if (const step::Pack* pack = copy == nullptr ? widening_pack(context.state, id) : nullptr) {
    const Expr factor = widened_by(context.state, *pack);
    const Expr load({DType::Float32, Load{{pack->tensor, packed_load(context.state, *pack).access.indices}}});
    const std::vector<Expr> factors = stage.body.as<Apply>()->operands;
    stage.body = factors[0].node() == factor.node() ? load * factors[1] : factors[0] * load;
  }
  const std::vector<Loop>& loops = nest.loops;
  while (sums < loops.size() && loops[sums].kind == LoopKind::Unrolled && !is_reduction(loops[sums])) ++sums;
}

int64_t NestWalk::tile_size(int axis) const {
  int64_t size = 1;
  for (const Loop& loop : nest.loops) size *= loop.ref.axis == axis && loop.in_registers() ? loop.count : 1;
  return size;
}

int64_t NestWalk::iterations(const Loop& loop) const {
  return std::min(loop.count, ceil_div(nest.extents[loop.ref.axis], loop.stride));
}

}  // namespace tilesmith
