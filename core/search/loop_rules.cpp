// Every stage gets the same shape of nest, from which loops with a count of 1 drop out:
//
//   outer spatial loops   parallel at the root; a group's producers are computed in the last
//   a reduction loop      if the panels would not stay in the second-level cache
//   inner spatial loops
//   reduction loops
//   the register tile
#include "search/loop_rules.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "search/groups.h"
#include "search/register_tile.h"

namespace tilesmith {
namespace {

constexpr double kSmallestParallelCycles = 4000;
constexpr double kSmallestItemCycles = 400;
constexpr int64_t kMostUnrolledTerms = 112;
constexpr double kPrefetchBytes = 2048;

void append(std::vector<int>& to, const std::vector<int>& more) { to.insert(to.end(), more.begin(), more.end()); }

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
  // `spans` is the tile of a group's root, and otherwise empty.
  NestRule(Sketch& sketch, StageId id, const Spans& spans, std::vector<bool> followed)
      : sketch_(sketch),
        target_(sketch.target()),
        id_(id),
        profile_(sketch.state(), id),
        followed_(std::move(followed)),
        grouped_(!spans.empty()),
        root_(!sketch.state().nest(id).attachment),
        spans_(grouped_ ? spans : profile_.extents),
        tile_(choose_register_tile(sketch, profile_, spans_, followed_)),
        loops_(spans_.size()) {
    order_spatial_axes();
    if (root_) choose_outer_tiles();
    choose_reduction_loops();
    apply_loops();
    apply_packs();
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
    std::optional<LoopRef> outer, inner, unrolled, vector;
  };

  int64_t choose(const std::string& name, std::vector<int64_t> options, int64_t preferred) {
    return sketch_.choose(id_, name, std::move(options), preferred);
  }
  int64_t tiles(int axis) const { return ceil_div(profile_.extents[axis], tile_.size(axis)); }
  bool has_columns() const { return !profile_.columns.empty(); }
  double second_level() const { return static_cast<double>(target_.l2_bytes); }
  double bytes(int operand, const Spans& spans) const {
    return footprint_bytes(sketch_.state().dag, profile_.body[operand].access, spans);
  }
  // The spans, with the given axes cut down to the register tile.
  Spans one_tile_of(const std::vector<int>& axes, Spans spans) const {
    for (const int axis : axes) spans[axis] = std::min(spans[axis], tile_.size(axis));
    return spans;
  }

  std::vector<int> by_kind(bool columns_first) const {
    std::vector<int> axes = profile_.batch;
    append(axes, columns_first ? profile_.columns : profile_.rows);
    append(axes, columns_first ? profile_.rows : profile_.columns);
    return axes;
  }

  // Either a tile of rows meets all the panels, or a panel meets all the rows.
  void order_spatial_axes() {
    order_ = profile_.spatial;
    if (has_columns() && !profile_.rows.empty()) {
      // A small set of panels stays in the cache, if it is the only one.
      const bool stays = root_ && !grouped_ && profile_.batch.empty();
      const double room = stays ? second_level() / 4 : static_cast<double>(target_.l1_bytes) / 2;
      panel_first_ =
          sketch_.choose(id_, "panel_first", bytes(profile_.panels, one_tile_of(profile_.batch, spans_)) > room);
      in_store_order_ =
          !panel_first_ && !profile_.batch.empty() && bytes(profile_.panels, profile_.extents) <= second_level() / 4;
      if (!in_store_order_) order_ = by_kind(panel_first_);
    } else if (has_columns()) {
      panel_first_ = true;
    } else if (profile_.panels >= 0 && order_.size() > 2 && sketch_.choose(id_, "swap", false)) {
      std::swap(order_.back(), order_[order_.size() - 2]);
    }
    std::erase_if(order_, [&](int axis) { return profile_.in_table[axis]; });
    std::ranges::stable_partition(order_, [&](int axis) { return !followed_[axis]; });
  }

  // Items are small enough to balance the threads, and large enough to repay their start.
  Spans even_items() const {
    double cycles = tile_.cycles;
    for (const int axis : order_) cycles /= static_cast<double>(tiles(axis));
    const double wanted = std::max(tile_.cycles / (32 * target_.threads), kSmallestItemCycles);
    Spans spans = spans_;
    for (auto axis = order_.rbegin(); axis != order_.rend(); ++axis) {
      const std::vector<int64_t> sizes = part_sizes(tiles(*axis));
      const auto fits = [&](int64_t size) { return size == 1 || cycles * static_cast<double>(size) <= wanted; };
      const int64_t size = followed_[*axis] ? tiles(*axis) : *std::ranges::find_if(sizes, fits);
      spans[*axis] = size * tile_.size(*axis);
      cycles *= static_cast<double>(tiles(*axis));
    }
    return spans;
  }

  // An item is one panel, over as many rows as stay in the second-level cache.
  Spans panel_items() const {
    Spans spans = one_tile_of(profile_.columns, one_tile_of(profile_.batch, spans_));
    // Threads that share out the rows each read all the panels, but find their rows where the layer before left them.
    const double moved =
        bytes(profile_.other, spans_) + footprint_bytes(sketch_.state().dag, profile_.store.access, spans_);
    const bool by_rows = profile_.batch.empty() && bytes(profile_.panels, spans_) < moved;
    const auto suits = [&] {
      int64_t items = 1;
      for (const int axis : by_rows ? profile_.rows : order_) items *= ceil_div(spans_[axis], spans[axis]);
      const bool balanced = items >= 12 * target_.threads ||
                            (items >= (by_rows ? 1 : 4) * target_.threads && items % target_.threads == 0);
      return balanced && bytes(profile_.other, spans) <= 0.6 * second_level();
    };
    for (const int axis : profile_.rows) {
      for (const int64_t size : part_sizes(tiles(axis))) {
        spans[axis] = size * tile_.size(axis);
        if (suits()) return spans;
      }
    }
    return spans;
  }

  void choose_outer_tiles() {
    const Spans preferred = grouped_ ? spans_ : panel_first_ ? panel_items() : even_items();
    inner_counts_.assign(spans_.size(), 0);
    for (const int axis : order_) {
      int64_t& count = inner_counts_[axis] = ceil_div(tiles(axis), ceil_div(profile_.extents[axis], preferred[axis]));
      // Without reuse, the size of an item hardly matters.
      if (!grouped_ && has_columns()) count = choose(fmt::format("block{}", axis), part_sizes(tiles(axis)), count);
    }
    outer_order_ = order_;
    if (has_columns() && !profile_.rows.empty() && !in_store_order_)
      outer_order_ = by_kind(sketch_.choose(id_, "columns_first", false));
    parallel_ = target_.threads > 1;
    if (parallel_ && !grouped_ && tile_.cycles < 8 * kSmallestParallelCycles) {
      parallel_ = tile_.cycles > kSmallestParallelCycles / 8 &&
                  sketch_.choose(id_, "parallel", tile_.cycles > kSmallestParallelCycles);
    }
  }

  // A guard on a tap folds away only if the position that it also depends on is in the register tile.
  bool folds_when_unrolled(int tap) const {
    const auto in_tile = [&](const Affine::Term& term) {
      return term.variable == tap || tile_.size(term.variable) > 1 || profile_.extents[term.variable] == 1;
    };
    return std::ranges::all_of(profile_.body, [&](const Operand& operand) {
      return std::ranges::all_of(operand.access.guards, [&](const Guard& guard) {
        return guard.value.coefficient(tap) == 0 || std::ranges::all_of(guard.value.terms(), in_tile);
      });
    });
  }

  void choose_reduction_loops() {
    whole_ = profile_.in_table;
    const std::vector<int>& axes = profile_.reductions;
    if (axes.empty() || profile_.has_table) return;
    int64_t terms = 1;
    for (const int64_t count : tile_.unroll) terms *= count;
    terms *= static_cast<int64_t>(std::max(profile_.body_ops, 1.0));

    const int last = axes.back();
    const bool is_long = spans_[last] > kLongestWindow || last == tile_.vector_axis;
    if (is_long) {
      std::vector<int64_t> factors{1};
      for (const int64_t factor : {2, 4}) {
        if (spans_[last] % (factor * tile_.size(last)) == 0 && terms * factor <= kMostUnrolledTerms / 2)
          factors.push_back(factor);
      }
      terms *= tile_.unroll[last] = choose("unroll_reduction", factors, has_columns() ? factors.back() : 1);
    }
    std::vector<int> taps;
    for (auto axis = axes.rbegin() + is_long; axis != axes.rend() && spans_[*axis] <= kLongestWindow; ++axis) {
      if ((terms *= spans_[*axis]) > kMostUnrolledTerms || !folds_when_unrolled(*axis)) break;
      taps.push_back(*axis);
    }
    std::vector<int64_t> counts(taps.size() + 1);
    std::iota(counts.begin(), counts.end(), 0);
    taps.resize(choose("taps", counts, is_long ? 0 : std::ssize(taps)));
    for (const int axis : taps) whole_[axis] = true;

    if (!root_ || !panel_first_ || profile_.rows.empty() || profile_.stage.body.dtype() != DType::Float32) return;
    split_axis_ = std::ranges::max(axes, {}, [&](int axis) { return spans_[axis]; });
    const double panel = bytes(profile_.panels, one_tile_of(order_, spans_));
    std::vector<int64_t> passes{1};
    int64_t preferred = 1;
    for (int64_t count = 2; panel / static_cast<double>(count) >= 8192 && tiles(split_axis_) >= 16 * count;
         count *= 2) {
      passes.push_back(count);
      if (2 * panel / static_cast<double>(count) > second_level() / 4) preferred = count;
    }
    passes_ = choose("passes", passes, preferred);
  }

  // Tiles an axis into the levels that it needs. `inner_count` is 0 if it has no outer loop.
  void cut(int axis, int64_t inner_count) {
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
    if (!sizes.empty()) sketch_.apply(step::Tile{id_, axis, std::move(sizes)});
  }

  // The axes of the operand with the most values go outermost, so that the fewest values wait in registers.
  std::vector<int> unrolled_axes() const {
    Spans values(spans_.size());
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

  void apply_loops() {
    for (const int axis : profile_.spatial) {
      const int64_t count = root_ && !profile_.in_table[axis] ? inner_counts_[axis] : 0;
      const bool is_split = count < tiles(axis) || (grouped_ && axis == order_[0]);
      cut(axis, is_split ? count : 0);
    }
    for (const int axis : profile_.reductions)
      cut(axis, axis == split_axis_ && passes_ > 1 ? ceil_div(tiles(axis), passes_) : 0);

    std::vector<LoopRef> order;
    const auto add = [&](std::vector<LoopRef>& list, const std::vector<int>& axes,
                         std::optional<LoopRef> AxisLoops::* which) {
      for (const int axis : axes) {
        if (loops_[axis].*which) list.push_back(*(loops_[axis].*which));
      }
    };
    add(outer_, outer_order_, &AxisLoops::outer);
    add(inner_, order_, &AxisLoops::inner);
    order = outer_;
    add(order, profile_.reductions, &AxisLoops::outer);
    order.insert(order.end(), inner_.begin(), inner_.end());
    before_block_ = order;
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
    if (!order.empty()) sketch_.apply(step::Reorder{id_, order});

    for (const LoopRef loop : order) {
      const AxisLoops& own = loops_[loop.axis];
      if (own.outer == loop && parallel_ && !profile_.is_reduction(loop.axis))
        sketch_.apply(step::Mark{id_, loop, LoopKind::Parallel});
      if (own.unrolled == loop) sketch_.apply(step::Mark{id_, loop, LoopKind::Unrolled});
      if (own.vector == loop) sketch_.apply(step::Mark{id_, loop, LoopKind::Vector});
    }
  }

  bool is_spread(const Operand& operand) const {
    return tile_.vector_axis >= 0 && operand.varies(tile_.vector_axis) && operand.steps[tile_.vector_axis] != 1;
  }

  void prefetch_panels(const Operand& panels) {
    const Nest& nest = sketch_.state().nest(id_);
    const auto moves = [&](LoopRef loop) {
      return panels.varies(loop.axis) && nest.loops[*nest.position(loop)].count > 1;
    };
    const auto loop = std::find_if(before_block_.rbegin(), before_block_.rend(), moves);
    const Tensor& tensor = sketch_.state().dag.tensor(panels.access.tensor);
    if (loop == before_block_.rend() || tensor.span_bytes() < target_.l1_bytes) return;
    const double panel = bytes(profile_.panels, nest.spans(*nest.position(*loop) + 1));
    const auto near = static_cast<int64_t>(std::min(std::ceil(kPrefetchBytes / panel), 64.0));
    const bool streams = panel_first_ || tensor.span_bytes() > target_.l2_bytes / 2;
    const int64_t distance = choose("prefetch", {0, near, 2 * near}, streams ? near : 0);
    if (distance > 0) sketch_.apply(step::Prefetch{id_, panels.access.tensor, *loop, distance});
  }

  // Packing an input costs time on each run, which enough rows repay.
  void pack_input(const Operand& operand, bool is_panels) {
    double reuse = 1;
    double reuse_in_item = 1;
    for (const int axis : order_) {
      if (operand.varies(axis)) continue;
      reuse *= static_cast<double>(spans_[axis]);
      reuse_in_item *= static_cast<double>(root_ ? inner_counts_[axis] * tile_.size(axis) : spans_[axis]);
    }
    if (reuse < 8 || !(is_spread(operand) || (is_panels && has_columns()))) return;
    const bool pays =
        is_spread(operand) || (reuse >= 48 && bytes(profile_.panels, one_tile_of(profile_.batch, spans_)) >
                                                  static_cast<double>(target_.l1_bytes));
    // Just outside the loops that use the same elements again.
    size_t end = before_block_.size();
    while (end > outer_.size() && operand.varies(before_block_[end - 1].axis)) --end;
    while (end > outer_.size() && !operand.varies(before_block_[end - 1].axis)) --end;
    enum Place { kNone, kWhole, kInLoop };
    const bool whole_first = root_ && !grouped_ && reuse_in_item < std::min(reuse, 200.0);
    const int64_t place =
        choose(fmt::format("pack{}", operand.access.tensor.value), {kNone, grouped_ ? kNone : kWhole, kInLoop},
               !pays         ? kNone
               : whole_first ? kWhole
                             : kInLoop);
    if (place == kNone) return;
    const bool in_loop = place == kInLoop && end > 0;
    sketch_.apply(
        step::Pack{id_, operand.access.tensor, in_loop ? std::optional(before_block_[end - 1]) : std::nullopt});
    if (is_panels && !in_loop && root_) prefetch_panels(operand);
  }

  void apply_packs() {
    if (sketch_.state().is_constant(profile_.store.access.tensor)) return;
    for (const auto* operands : {&profile_.body, &profile_.epilogue}) {
      for (const Operand& operand : *operands) {
        const bool is_panels = profile_.panels >= 0 && &operand == &profile_.body[profile_.panels];
        if (!operand.packable) continue;
        if (!operand.constant) {
          if (operands == &profile_.body) pack_input(operand, is_panels);
        } else if ((is_panels || is_spread(operand)) && sketch_.apply(step::Pack{id_, operand.access.tensor}) &&
                   is_panels && has_columns()) {
          prefetch_panels(operand);
        }
      }
    }
  }

  Sketch& sketch_;
  const Target& target_;
  StageId id_;
  StageProfile profile_;
  std::vector<bool> followed_;
  bool grouped_, root_;
  Spans spans_;
  RegisterTile tile_;
  std::vector<AxisLoops> loops_;
  std::vector<int> order_, outer_order_;  // of the inner, and of the outer, spatial loops
  Spans inner_counts_;                    // register tiles in an item
  std::vector<bool> whole_;               // axes that are unrolled whole
  bool panel_first_ = false;
  bool in_store_order_ = false;  // all the groups' panels stay in the cache, so memory is best walked in order
  bool parallel_ = false;
  int split_axis_ = -1;
  int64_t passes_ = 1;
  std::vector<LoopRef> outer_, inner_, before_block_;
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
    if (!loop || !sketch.apply(step::ComputeAt{member.stage, member.head.value_or(stage), *loop})) continue;
    std::vector<bool> followed(sketch.state().stage(member.stage).axes.size());
    if (!member.head) followed = followed_axes(sketch.state(), group.members, member.stage);
    follower_loops[member.stage] = NestRule(sketch, member.stage, {}, std::move(followed)).follower_loop();
  }
  return true;
}

}  // namespace tilesmith
