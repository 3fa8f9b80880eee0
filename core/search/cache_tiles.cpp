#include "search/cache_tiles.h"

#include <algorithm>
#include <numeric>

#include "cost/machine_model.h"
#include "search/decisions.h"

namespace tilesmith {
namespace {

// Items for each thread.
constexpr double kWantedItems = 32;
constexpr int64_t kLeastEvenItems = 4;     // of panels, if the threads get as many each
constexpr int64_t kLeastUnevenItems = 12;  // if they do not
// The use of threads is a decision within this factor of the work that repays them.
constexpr double kParallelRange = 8;
// With this many rows on each thread, the wait for weights from memory is an eighth of the time.
constexpr int64_t kRowsPerLane = 16;
constexpr int64_t kRoomToGrow = 3;

class CacheRule {
 public:
  CacheRule(Sketch& sketch, const StageProfile& profile, const RegisterTile& tile, const Spans& group_tile,
            const std::vector<bool>& followed)
      : sketch_(sketch),
        machine_(sketch.target()),
        profile_(profile),
        tile_(tile),
        followed_(followed),
        grouped_(!group_tile.empty()),
        root_(!sketch.state().nest(profile.id).attachment),
        spans_(grouped_ ? group_tile : profile.extents) {}

  CacheTiles run() {
    result_.inner_counts.assign(spans_.size(), 0);
    choose_order();
    if (root_) {
      choose_items();
      result_.parallel = choose_threads();
    }
    return result_;
  }

 private:
  int64_t tiles(int axis) const { return ceil_div(profile_.extents[axis], tile_.size(axis)); }
  double bytes(const Operand& operand, const Spans& spans) const {
    return operand.growth * footprint_bytes(sketch_.state().dag, operand.access, spans);
  }
  double panel_bytes(const Spans& spans) const { return bytes(profile_.body[profile_.panels], spans); }

  std::vector<int> by_kind(bool columns_first) const {
    std::vector<int> axes = profile_.batch;
    for (const bool columns : {columns_first, !columns_first}) {
      std::ranges::copy(columns ? profile_.columns : profile_.rows, std::back_inserter(axes));
    }
    return axes;
  }

  void choose_order() {
    std::vector<int>& order = result_.inner_order = profile_.spatial;
    if (!profile_.columns.empty() && !profile_.rows.empty()) {
      // A small set of panels stays in the cache, if it is the only one. But the first rows then wait for all of it,
      // which only many rows repay.
      int64_t rows = 1;
      for (const int axis : profile_.rows) rows *= spans_[axis];
      const bool stays =
          root_ && !grouped_ && profile_.batch.empty() && rows >= kRowsPerLane * machine_.lanes * machine_.threads;
      const double room =
          stays ? machine_.tensor_share * machine_.l2_bytes : machine_.l1_kept_share * machine_.l1_bytes;
      result_.panel_first = sketch_.decide({profile_.id, DecisionKind::PanelFirst},
                                           panel_bytes(tile_.narrowed(spans_, profile_.batch)) > room);
      // Where all the groups' panels stay in the cache, memory is best walked in order.
      by_kind_ = result_.panel_first || profile_.batch.empty() ||
                 panel_bytes(profile_.extents) > machine_.tensor_share * machine_.l2_bytes;
      if (by_kind_) order = by_kind(result_.panel_first);
    } else if (!profile_.columns.empty()) {
      result_.panel_first = true;
    } else if (profile_.panels >= 0 && order.size() > 2 && sketch_.decide({profile_.id, DecisionKind::Swap}, false)) {
      std::swap(order.back(), order[order.size() - 2]);
    }
    std::erase_if(order, [&](int axis) { return profile_.in_table[axis]; });
    std::ranges::stable_partition(order, [&](int axis) { return !followed_[axis]; });
  }

  // Items are small enough to balance the threads, and large enough to repay their start.
  Spans even_items() const {
    const std::vector<int>& order = result_.inner_order;
    double cycles = tile_.cycles;
    for (const int axis : order) cycles /= static_cast<double>(tiles(axis));
    const double wanted = std::max(tile_.cycles / (kWantedItems * machine_.threads), machine_.least_item_cycles);
    Spans spans = spans_;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      const std::vector<int64_t> sizes = part_sizes(tiles(*axis));
      const auto fits = [&](int64_t size) { return size == 1 || cycles * static_cast<double>(size) <= wanted; };
      spans[*axis] = tile_.size(*axis) * (followed_[*axis] ? tiles(*axis) : *std::ranges::find_if(sizes, fits));
      cycles *= static_cast<double>(tiles(*axis));
    }
    return spans;
  }

  // An item is one panel, over as many rows as stay in the second-level cache.
  Spans panel_items() const {
    const Operand& rows = profile_.body[profile_.other];
    Spans spans = tile_.narrowed(tile_.narrowed(spans_, profile_.batch), profile_.columns);
    // Threads that share out the rows each read all the panels, but find their rows where the layer before left them.
    const bool by_rows =
        profile_.batch.empty() && panel_bytes(spans_) < bytes(rows, spans_) + bytes(profile_.store, spans_);
    const auto suits = [&] {
      int64_t items = 1;
      for (const int axis : by_rows ? profile_.rows : profile_.spatial) items *= ceil_div(spans_[axis], spans[axis]);
      const bool even = items >= (by_rows ? 1 : kLeastEvenItems) * machine_.threads && items % machine_.threads == 0;
      return (even || items >= kLeastUnevenItems * machine_.threads) &&
             bytes(rows, spans) <= machine_.l2_kept_share * machine_.l2_bytes;
    };
    for (const int axis : profile_.rows) {
      for (const int64_t size : part_sizes(tiles(axis))) {
        spans[axis] = size * tile_.size(axis);
        if (suits()) return spans;
      }
    }
    return spans;
  }

  void choose_items() {
    const Spans preferred = grouped_ ? spans_ : result_.panel_first ? panel_items() : even_items();
    for (const int axis : result_.inner_order) {
      int64_t count = ceil_div(tiles(axis), ceil_div(profile_.extents[axis], preferred[axis]));
      if (const int64_t vectors = profile_.vectors_in_a_region(sketch_.state(), machine_.vector_registers);
          grouped_ && vectors > 1 && axis == profile_.spatial.back()) {
        count = std::min(round_up(count, std::lcm(vectors * machine_.lanes, tile_.size(axis)) / tile_.size(axis)),
                         tiles(axis));
      }
      // Without reuse, the size of an item hardly matters.
      if (!grouped_ && !profile_.columns.empty()) {
        count = sketch_.decide({profile_.id, DecisionKind::Block, axis}, part_sizes(tiles(axis)), count);
      }
      // At larger sizes, an axis that varies gives more items. A little larger, it should not leave one that is tiny.
      if (profile_.varies(axis) && count >= tiles(axis)) {
        result_.inner_counts[axis] = grouped_ || profile_.extents[axis] == 1 ? count : kRoomToGrow * count;
      }
      // A group's producers need an outer loop to be computed in, even if it runs once.
      if (count < tiles(axis) || (grouped_ && axis == result_.inner_order[0])) result_.inner_counts[axis] = count;
    }
    result_.outer_order =
        by_kind_ ? by_kind(sketch_.decide({profile_.id, DecisionKind::ColumnsFirst}, false)) : result_.inner_order;
  }

  bool choose_threads() {
    if (machine_.threads == 1) return false;
    if (grouped_ || tile_.cycles >= kParallelRange * machine_.least_parallel_cycles) return true;
    return tile_.cycles > machine_.least_parallel_cycles / kParallelRange &&
           sketch_.decide({profile_.id, DecisionKind::Parallel}, tile_.cycles > machine_.least_parallel_cycles);
  }

  Sketch& sketch_;
  const MachineModel machine_;
  const StageProfile& profile_;
  const RegisterTile& tile_;
  const std::vector<bool>& followed_;
  bool grouped_, root_;
  Spans spans_;
  bool by_kind_ = false;  // the loops go batch, rows and columns, not as the result lies in memory
  CacheTiles result_;
};

}  // namespace

CacheTiles choose_cache_tiles(Sketch& sketch, const StageProfile& profile, const RegisterTile& tile,
                              const Spans& group_tile, const std::vector<bool>& followed) {
  return CacheRule(sketch, profile, tile, group_tile, followed).run();
}

}  // namespace tilesmith
