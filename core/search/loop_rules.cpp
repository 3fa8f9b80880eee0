// Every stage gets the same shape of nest, from which loops with a count of 1 drop out:
//
//   outer spatial loops   parallel at the root; a group's producers are computed in the last
//   a reduction loop      if the panels would not stay in the second-level cache
//   inner spatial loops
//   reduction loops
//   the register tile
#include "search/loop_rules.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "cost/machine_model.h"
#include "search/cache_tiles.h"
#include "search/decisions.h"
#include "search/groups.h"
#include "search/memory_rules.h"
#include "search/pack_rules.h"

namespace tilesmith {
namespace {

constexpr int64_t kMostUnrolledTerms = 112;
constexpr int64_t kMostTermsOfALongSum = 56;
constexpr int64_t kLongSumFactors[] = {2, 4};
constexpr double kCrowdedShare = 0.75;  // of the registers, for a tile's sums
constexpr int64_t kFewestStepsInAPass = 16;
constexpr double kSmallestPanel = 8192;  // bytes that are worth a pass over the results

// Neighbours in memory become one long axis, which wastes less on partial tiles.
void fuse_axes(Sketch& sketch, StageId id) {
  const StageProfile profile(sketch.state(), id);
  if (profile.has_table) return;
  for (const std::vector<int>& axes : {profile.spatial, profile.reductions}) {
    for (size_t a = 1; a < axes.size(); ++a) sketch.apply(step::Fuse{id, axes[a - 1], axes[a]});
  }
}

class NestRule {
 public:
  // `group_tile` is the tile of a group's root, and otherwise empty.
  NestRule(Sketch& sketch, StageId id, const Spans& group_tile, std::vector<bool> followed)
      : sketch_(sketch),
        machine_(sketch.target()),
        id_(id),
        profile_(choose_widening(sketch, StageProfile(sketch.state(), id, sketch.target()))),
        extents_(profile_.extents),
        followed_(std::move(followed)),
        tile_(choose_register_tile(sketch, profile_, group_tile.empty() ? extents_ : group_tile, followed_)),
        cache_(choose_cache_tiles(sketch, profile_, tile_, group_tile, followed_)),
        whole_(profile_.in_table),
        loops_(extents_.size()) {
    if (!profile_.reductions.empty() && !profile_.has_table) {
      choose_unrolled_terms();
      choose_passes();
    }
    for (const std::vector<int>& axes : {profile_.spatial, profile_.reductions}) {
      for (const int axis : axes) cut(axis);
    }
    order_and_mark();
    const size_t item_start = outer_.empty() ? 0 : *sketch.state().nest(id).position(outer_.back()) + 1;
    choose_packs(sketch, profile_, {item_start, !group_tile.empty(), cache_.panel_first});
  }

  std::optional<LoopRef> last_outer_loop() const {
    return outer_.empty() ? std::nullopt : std::optional(outer_.back());
  }

  // The innermost loop outside those of the followed axes.
  std::optional<LoopRef> follower_loop() const {
    const auto free = [&](LoopRef loop) { return !followed_[loop.axis]; };
    const auto found = std::find_if(inner_.rbegin(), inner_.rend(), free);
    return found != inner_.rend() ? *found : last_outer_loop();
  }

 private:
  struct AxisLoops {
    std::optional<LoopRef> outer, inner, unrolled, vector, dot;
  };

  int64_t choose(DecisionKind kind, std::vector<int64_t> options, int64_t preferred) {
    return sketch_.decide({id_, kind}, std::move(options), preferred);
  }

  // A guard on a tap folds away only if the position that it also depends on is in the register tile.
  bool folds_when_unrolled(int tap) const {
    const auto in_tile = [&](const Affine::Term& term) {
      return term.variable == tap || tile_.size(term.variable) > 1 || profile_.longest(term.variable) == 1;
    };
    return std::ranges::all_of(profile_.body, [&](const Operand& operand) {
      return std::ranges::all_of(operand.access.guards, [&](const Guard& guard) {
        return guard.value.coefficient(tap) == 0 || std::ranges::all_of(guard.value.terms(), in_tile);
      });
    });
  }

  void choose_unrolled_terms() {
    const std::vector<int>& axes = profile_.reductions;
    int64_t terms = 1;
    for (const int64_t count : tile_.unroll) terms *= count;
    // LLVM overlaps the end of one unrolled term with the next, which spills a tile that leaves it no registers.
    const bool crowded = static_cast<double>(terms) > kCrowdedShare * machine_.vector_registers;
    terms *=
        profile_.dot != nullptr ? profile_.dot->instructions : static_cast<int64_t>(std::max(profile_.body_ops, 1.0));

    const int last = axes.back();
    const bool is_long =
        extents_[last] > kLongestWindow || profile_.varies(last) || last == tile_.vector_axis || last == tile_.dot_axis;
    if (is_long) {
      std::vector<int64_t> factors{1};
      for (const int64_t factor : kLongSumFactors) {
        if (!profile_.varies(last) && extents_[last] % (factor * tile_.size(last)) == 0 &&
            terms * factor <= kMostTermsOfALongSum)
          factors.push_back(factor);
      }
      terms *= tile_.unroll[last] =
          choose(DecisionKind::UnrollReduction, factors,
                 profile_.columns.empty() || crowded || profile_.is_paired ? 1 : factors.back());
    }
    std::vector<int> taps;
    for (auto axis = axes.rbegin() + is_long; axis != axes.rend() && extents_[*axis] <= kLongestWindow; ++axis) {
      if ((terms *= extents_[*axis]) > kMostUnrolledTerms || profile_.varies(*axis) || !folds_when_unrolled(*axis))
        break;
      taps.push_back(*axis);
    }
    std::vector<int64_t> counts(taps.size() + 1);
    std::iota(counts.begin(), counts.end(), 0);
    taps.resize(choose(DecisionKind::Taps, counts, is_long ? 0 : std::ssize(taps)));
    for (const int axis : taps) whole_[axis] = true;
  }

  // Cuts the longest reduction, so that a panel and the one being fetched fit the second-level cache with the rows.
  void choose_passes() {
    if (sketch_.state().nest(id_).attachment || !cache_.panel_first || profile_.rows.empty() ||
        profile_.stage.body.dtype() != DType::Float32 ||
        sketch_.state().dag.tensor(profile_.store.access.tensor).dtype != DType::Float32) {
      return;
    }
    const int axis = std::ranges::max(profile_.reductions, {}, [&](int one) { return extents_[one]; });
    const int64_t steps = ceil_div(extents_[axis], tile_.size(axis));
    const double panel = profile_.body[profile_.panels].growth *
                         footprint_bytes(sketch_.state().dag, profile_.body[profile_.panels].access,
                                         tile_.narrowed(extents_, profile_.spatial));
    std::vector<int64_t> options{1};
    int64_t preferred = 1;
    for (int64_t count = 2;
         panel / static_cast<double>(count) >= kSmallestPanel && steps >= kFewestStepsInAPass * count; count *= 2) {
      options.push_back(count);
      const int64_t fewer = count / 2;
      if (panel / static_cast<double>(fewer) > machine_.l2_panel_share * machine_.l2_bytes) preferred = count;
    }
    const int64_t passes = choose(DecisionKind::Passes, options, preferred);
    if (passes > 1) cache_.inner_counts[axis] = ceil_div(steps, passes);
  }

  // Tiles an axis into the levels that it needs.
  void cut(int axis) {
    const int64_t inner_count = cache_.inner_counts[axis];
    AxisLoops& loops = loops_[axis];
    std::vector<int64_t> sizes;
    const auto level = [&](int64_t size) {
      sizes.push_back(size);
      return LoopRef{axis, static_cast<int>(sizes.size())};
    };
    (whole_[axis] ? loops.unrolled : inner_count > 0 ? loops.outer : loops.inner) = LoopRef{axis, 0};
    if (inner_count > 1) loops.inner = level(inner_count);
    if (tile_.unroll[axis] > 1) loops.unrolled = level(tile_.unroll[axis]);
    if (axis == tile_.vector_axis) loops.vector = level(tile_.lanes);
    if (axis == tile_.dot_axis) loops.dot = level(tile_.dot_steps);
    if (!sizes.empty()) sketch_.apply(step::Tile{id_, axis, std::move(sizes)});
  }

  // The axes of the operand with the most values go outermost, so that the fewest values wait in registers.
  std::vector<int> unrolled_axes() const {
    Spans values(extents_.size());
    for (const Operand& operand : profile_.body) {
      int64_t count = 1;
      for (const int axis : profile_.spatial) count *= operand.varies(axis) ? tile_.unroll[axis] : 1;
      for (const int axis : profile_.spatial) {
        if (operand.varies(axis) && !profile_.in_table[axis]) values[axis] = std::max(values[axis], count);
      }
    }
    std::vector<int> axes = profile_.spatial;
    std::ranges::stable_sort(axes, std::greater(),
                             [&](int axis) { return std::pair(values[axis], tile_.unroll[axis]); });
    return axes;
  }

  void order_and_mark() {
    std::vector<LoopRef> order;
    const auto add = [&](std::vector<LoopRef>& list, const std::vector<int>& axes,
                         std::optional<LoopRef> AxisLoops::* which) {
      for (const int axis : axes) {
        if (loops_[axis].*which) list.push_back(*(loops_[axis].*which));
      }
    };
    add(outer_, cache_.outer_order, &AxisLoops::outer);
    add(inner_, cache_.inner_order, &AxisLoops::inner);
    order = outer_;
    add(order, profile_.reductions, &AxisLoops::outer);
    order.insert(order.end(), inner_.begin(), inner_.end());
    // Taps that share their loads, and a table's terms, go inside the unrolled spatial loops.
    std::vector<int> innermost;
    for (const int axis : profile_.reductions) {
      add(order, {axis}, &AxisLoops::inner);
      const bool shares = axis == profile_.reductions.back() && sliding_axis(profile_, tile_) >= 0;
      profile_.in_table[axis] || shares ? innermost.push_back(axis) : add(order, {axis}, &AxisLoops::unrolled);
    }
    add(order, unrolled_axes(), &AxisLoops::unrolled);
    add(order, innermost, &AxisLoops::unrolled);
    if (tile_.vector_axis >= 0) add(order, {tile_.vector_axis}, &AxisLoops::vector);
    if (tile_.dot_axis >= 0) add(order, {tile_.dot_axis}, &AxisLoops::dot);
    if (!order.empty()) sketch_.apply(step::Reorder{id_, order});

    for (const LoopRef loop : order) {
      const AxisLoops& own = loops_[loop.axis];
      if (own.outer == loop && cache_.parallel && !profile_.is_reduction(loop.axis))
        sketch_.apply(step::Mark{id_, loop, LoopKind::Parallel});
      if (own.unrolled == loop) sketch_.apply(step::Mark{id_, loop, LoopKind::Unrolled});
      if (own.vector == loop) sketch_.apply(step::Mark{id_, loop, LoopKind::Vector});
      if (own.dot == loop) sketch_.apply(step::Mark{id_, loop, LoopKind::Dot});
    }
  }

  Sketch& sketch_;
  const MachineModel machine_;
  StageId id_;
  const StageProfile profile_;
  const Spans& extents_;
  std::vector<bool> followed_;
  RegisterTile tile_;
  CacheTiles cache_;
  std::vector<bool> whole_;  // axes that are unrolled whole
  std::vector<AxisLoops> loops_;
  std::vector<LoopRef> outer_, inner_;  // the serial and parallel spatial loops
};

}  // namespace

bool tile_stage(Sketch& sketch, StageId stage) {
  const Group group = choose_group(sketch, stage);
  if (group.members.empty()) fuse_axes(sketch, stage);
  const NestRule root(sketch, stage, group.spans, followed_axes(sketch.state(), group.members, stage));
  std::map<StageId, std::optional<LoopRef>> follower_loops{{stage, root.follower_loop()}};
  for (const Member& member : group.members) {
    // A producer that cannot be placed stays at the root, and has its own turn.
    const std::optional<LoopRef> loop = member.head ? follower_loops[*member.head] : root.last_outer_loop();
    if (!loop || !sketch.apply(choose_padding(sketch, {member.stage, member.head.value_or(stage), *loop}))) continue;
    std::vector<bool> followed(sketch.state().stage(member.stage).axes.size());
    if (!member.head) followed = followed_axes(sketch.state(), group.members, member.stage);
    follower_loops[member.stage] = NestRule(sketch, member.stage, {}, std::move(followed)).follower_loop();
  }
  return true;
}

}  // namespace tilesmith
