#include "search/register_tile.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cost/machine_model.h"
#include "loops/transposes.h"
#include "search/decisions.h"

namespace tilesmith {
namespace {

// The limits of the space.
constexpr double kWorstOffered = 1.3;      // times the best tile's cycles
constexpr double kMostInstructions = 120;  // in the unrolled body of a stage with no reduction
constexpr double kMostNibbleInstructions = 160;
constexpr size_t kMostAxes = 4;
constexpr int kMostUnrolledAxes = 2;  // beside the vector's
constexpr int64_t kMostVectors = 8;
constexpr int64_t kMostMapCopies = 4;             // of a body with no reduction
constexpr int64_t kMostUnsharedSums = 8;          // with nothing to reuse, more sums only lengthen the code
constexpr int64_t kMostTableElements = 16;        // along the vector axis of a table's transform
constexpr int64_t kShortestSureVector = 4;        // along a shorter axis, scalars are offered too
constexpr int64_t kMostLoopsWithoutInterior = 2;  // an axis this short is all edges, so its guards fold away

// The registers that a tile needs beside its sums and operands.
constexpr double kMostTemporaries = 4;
constexpr int kCoefficientRegisters = 3;
constexpr int kFewRegisters = 16;  // with so few, none can be spared for those
constexpr int64_t kMostHeldTaps = 5;
constexpr double kSlidingRegistersPerTap = 0.5;

bool applies_function(const Expr& expr) {
  bool found = false;
  visit(expr, [&](const Expr& part) {
    const auto* apply = part.as<Apply>();
    found = found || (apply != nullptr && MachineModel::instructions(apply->op) >= MachineModel::instructions(Op::Exp));
  });
  return found;
}

class TileModel {
 public:
  TileModel(const StageProfile& profile, const MachineModel& machine, const Spans& limits, std::vector<int> axes,
            int vector_axis)
      : profile_(profile), machine_(machine), extents_(profile.extents), limits_(limits), axes_(std::move(axes)) {
    tile_.vector_axis = vector_axis;
    tile_.lanes = vector_axis < 0 ? 1 : std::min(profile.lanes, profile.longest(vector_axis));
    if (profile.dot != nullptr && vector_axis >= 0) {
      tile_.dot_axis = profile.reductions.back();
      tile_.dot_steps = profile.dot->steps;
    }
    tile_.unroll.assign(extents_.size(), 1);
    across_ = vector_axis >= 0 && profile.is_reduction(vector_axis);
    for (int axis = 0; axis < std::ssize(extents_); ++axis) {
      counts_.push_back(ceil_div(extents_[axis], tile_.grain(axis)));
    }
    steps_ = profile.size(counts_, true);
    for (const Operand& operand : profile.body) load_costs_.push_back(load_cost(operand, true));
    for (const Operand& operand : profile.epilogue) epilogue_costs_.push_back(across_ ? 1 : load_cost(operand, false));
  }

  void add_tiles(std::vector<RegisterTile>& tiles, size_t next = 0, int64_t copies = 1, int unrolled = 0) {
    if (next == axes_.size()) {
      if (copies > least_copies() && !fits(copies)) return;
      tile_.cycles = cycles();
      return tiles.push_back(tile_);
    }
    const int axis = axes_[next];
    const bool is_vector = axis == tile_.vector_axis;
    if (profile_.shares_panels && profile_.body[profile_.panels].varies(axis)) {
      tile_.unroll[axis] = is_vector ? least_copies() : 1;
      add_tiles(tiles, next + 1, copies * tile_.unroll[axis], unrolled);
      tile_.unroll[axis] = 1;
      return;
    }
    // Each unrolled axis that varies multiplies the versions of the tile by about five.
    const auto has_edges = [&](int one) { return profile_.varies(one) && one != tile_.vector_axis; };
    const auto is_unrolled = [&](int one) { return has_edges(one) && tile_.unroll[one] > 1; };
    if (has_edges(axis) && std::ranges::any_of(axes_, is_unrolled)) return add_tiles(tiles, next + 1, copies, unrolled);
    const int64_t most =
        is_vector || unrolled < kMostUnrolledAxes
            ? std::min({counts_[axis], machine_.vector_registers / copies, is_vector ? kMostVectors : counts_[axis]})
            : 1;
    for (int64_t& count = tile_.unroll[axis]; count <= most; ++count) {
      if (count > 1 && (count - 1) * (is_vector ? tile_.lanes : 1) >= limits_[axis]) break;
      add_tiles(tiles, next + 1, copies * count, unrolled + (count > 1 && !is_vector));
    }
    tile_.unroll[axis] = 1;
  }

 private:
  double lanes() const { return static_cast<double>(tile_.lanes); }

  int64_t least_copies() const {
    if (!profile_.shares_panels || tile_.vector_axis < 0) return 1;
    return std::min(counts_[tile_.vector_axis], shared_panel_vectors(machine_.vector_registers));
  }
  bool spread(const Operand& operand) const { return tile_.vector_axis >= 0 && operand.is_spread(tile_.vector_axis); }

  bool widens_panels() const {
    return profile_.dot != nullptr &&
           byte_size(profile_.body[profile_.panels].load.dtype()) < byte_size(profile_.dot->second);
  }

  double load_cost(const Operand& operand, bool in_body) {
    if (operand.packable && operand.constant) return 1;
    const double guard =
        tile_.vector_axis >= 0 && operand.guarded_along(tile_.vector_axis) ? machine_.guarded_load_factor : 1;
    if (!spread(operand)) return guard;
    double reuse = 1;
    for (const int axis : profile_.spatial) reuse *= operand.varies(axis) ? 1 : static_cast<double>(extents_[axis]);
    const double gather = machine_.gather_loads_per_lane * lanes() * guard;
    if (!operand.packable || !in_body || reuse < kLeastReuseToPack) return gather;
    double vectors = 1;
    for (int axis = 0; axis < std::ssize(counts_); ++axis)
      vectors *= operand.varies(axis) ? static_cast<double>(counts_[axis]) : 1;
    packing_ += gather * vectors * share_when_transposed(operand, extents_);
    return 1;
  }

  // Of the cost of lanes that lie apart, if `adjacent` vectors along each axis move at once.
  double share_when_transposed(const Operand& operand, const Spans& adjacent) const {
    if (!spread(operand) || !operand.access.is_affine() || !operand.access.guards.empty()) return 1;
    const int64_t step = operand.steps[tile_.vector_axis];
    const DType dtype = (operand.load              ? operand.load
                         : profile_.stage.epilogue ? profile_.stage.epilogue
                                                   : profile_.stage.body)
                            .dtype();
    if (!may_transpose(dtype, tile_.lanes, step)) return 1;
    for (size_t axis = 0; axis < adjacent.size(); ++axis) {
      if (operand.steps[axis] == 1 && adjacent[axis] % transposed_count(step) == 0) return machine_.transposed_share;
    }
    return 1;
  }

  // A cost of 1 is that of a packed copy, whose lanes are adjacent.
  double cost_in_tile(const Operand& operand, double alone, const Spans& unroll) const {
    return std::max(1.0, alone * share_when_transposed(operand, unroll));
  }

  // Cycles from an accumulator to memory.
  double finish(const Spans& unroll) const {
    const double store = spread(profile_.store)
                             ? cost_in_tile(profile_.store, machine_.scatter_cycles_per_lane * lanes(), unroll)
                             : machine_.store_cycles;
    double cycles = profile_.epilogue_ops / machine_.arithmetic_ports + (across_ ? machine_.lane_sum_cycles : store);
    for (size_t o = 0; o < profile_.epilogue.size(); ++o)
      cycles += cost_in_tile(profile_.epilogue[o], epilogue_costs_[o], unroll) / machine_.load_ports;
    return cycles;
  }

  double distinct(const Operand& operand, const Spans& unroll) const {
    int64_t count = 1;
    for (const int axis : axes_) count *= operand.varies(axis) ? unroll[axis] : 1;
    return static_cast<double>(count);
  }

  bool fits(int64_t copies) const {
    if (profile_.store.constant) return false;  // it runs once, so compiling is what costs
    if (profile_.has_table)
      return copies == tile_.unroll[std::max(tile_.vector_axis, 0)] &&
             copies * std::min<int64_t>(tile_.lanes, machine_.lanes) <= kMostTableElements;
    const double size = static_cast<double>(copies);
    if (profile_.nibble_dots > 0) {
      // Several rows share the unpacked weights, which then wait in registers.
      const double vectors = distinct(profile_.body[profile_.panels], tile_.unroll);
      const double held = profile_.nibble_dots * (vectors < size ? vectors : 1);
      // One row waits on memory, which serves one panel at a time much faster than several.
      if (vectors == size && (tile_.vector_axis < 0 || copies > tile_.unroll[tile_.vector_axis])) return false;
      return size * profile_.body_ops <= kMostNibbleInstructions &&
             size + held + kMostTemporaries <= machine_.vector_registers;
    }
    if (profile_.is_paired) {
      const double fewer = std::min(distinct(profile_.body[profile_.panels], tile_.unroll),
                                    distinct(profile_.body[profile_.other], tile_.unroll));
      return MachineModel::paired_registers(size, fewer) <= machine_.vector_registers;
    }
    if (size * (profile_.body_ops + std::ssize(profile_.body)) > kMostInstructions) return false;
    if (profile_.reductions.empty()) return copies <= kMostMapCopies;
    if (profile_.panels < 0 && copies > kMostUnsharedSums) return false;
    // The operand with the most values passes through one register, and the others stay in theirs.
    double held = 0;
    double largest = 0;
    for (const Operand& operand : profile_.body) {
      if (operand.is_parameter) continue;
      held += distinct(operand, tile_.unroll);
      largest = std::max(largest, distinct(operand, tile_.unroll));
    }
    held -= largest;
    if (sliding_axis(profile_, tile_) >= 0) {
      const int64_t taps = std::min(extents_[profile_.reductions.back()], kMostHeldTaps);
      held = (held + kSlidingRegistersPerTap) * static_cast<double>(taps);
    }
    const double temporaries =
        profile_.dot != nullptr ? profile_.dot->instructions : std::min(profile_.body_ops, kMostTemporaries);
    return size + held + temporaries + machine_.early_load_registers <= machine_.vector_registers;
  }

  double one_tile(const Spans& unroll, int sliding) const {
    double copies = 1;
    for (const int axis : axes_) copies *= static_cast<double>(unroll[axis]);
    double ops = copies * profile_.body_ops * static_cast<double>(tile_.dot_steps);
    double loads = 0;
    double streamed = 0;  // whole vectors, which may come from further away than the nearest cache
    for (size_t o = 0; o < profile_.body.size(); ++o) {
      const Operand& operand = profile_.body[o];
      if (operand.is_parameter && operand.constant && profile_.body[profile_.panels].growth > 1) continue;
      double count = distinct(operand, unroll);
      if (sliding >= 0 && operand.varies(sliding)) {
        const auto taps = static_cast<double>(extents_[profile_.reductions.back()]);
        const auto width = static_cast<double>(unroll[sliding]);
        const double stride = std::abs(static_cast<double>(operand.steps[sliding]) /
                                       static_cast<double>(operand.steps[profile_.reductions.back()]));
        count *= std::min(1.0, ((width - 1) * stride + taps) / (width * taps));
      }
      ops += count * operand.widening_ops;
      loads += count * cost_in_tile(operand, load_costs_[o], unroll);
      if (tile_.vector_axis >= 0 && operand.varies(tile_.vector_axis)) streamed += count;
    }
    if (widens_panels()) ops += streamed * machine_.widening_instructions;
    if (profile_.reductions.empty() || profile_.has_table) {
      return steps_ * std::max(ops / machine_.arithmetic_ports, loads / machine_.load_ports) + copies * finish(unroll) +
             machine_.loop_entry_cycles;
    }
    const double crowded_out =
        has_function_ ? std::max(0.0, copies + machine_.function_registers - machine_.vector_registers) : 0;
    return steps_ * term_cycles(ops, loads, streamed) + copies * finish(unroll) +
           crowded_out * machine_.crowded_out_cycles + (machine_.loop_entry_cycles + machine_.sum_start_cycles);
  }

  // Of one step of all the tile's sums. The loads that are not streamed are broadcasts.
  double term_cycles(double ops, double loads, double streamed) const {
    const double tiles_at_once = steps_ < machine_.short_sum_terms ? 2 : 1;
    return std::max({ops / machine_.arithmetic_ports,
                     streamed / machine_.load_ports + (loads - streamed) / machine_.broadcasts_per_cycle,
                     (ops + loads + machine_.loop_instructions) / machine_.issue_width,
                     machine_.sum_latency_cycles * machine_.latency_slack / tiles_at_once}) +
           machine_.cycles_lost_per_load * loads + machine_.cycles_lost_per_streamed_load * streamed;
  }

  // Sums over the full tile and each partial one.
  double all_tiles(Spans& unroll, size_t next, int sliding) const {
    if (next == axes_.size()) return one_tile(unroll, sliding);
    const int axis = axes_[next];
    const int64_t full = unroll[axis];
    const int64_t full_tiles = counts_[axis] / full;
    double total = static_cast<double>(full_tiles) * all_tiles(unroll, next + 1, sliding);
    if ((unroll[axis] = counts_[axis] % full) > 0)
      total += machine_.edge_tile_factor * all_tiles(unroll, next + 1, sliding);
    unroll[axis] = full;
    return total;
  }

  // Rows whose distance is a multiple of the page size compete for one set of the first-level cache.
  double crowding() const {
    if (profile_.other < 0) return 1;
    const Operand& rows = profile_.body[profile_.other];
    const int64_t page_elements = machine_.page_bytes / byte_size(rows.load.dtype());
    int64_t count = 1, sets = 1;
    for (const int axis : axes_) {
      if (!rows.varies(axis) || tile_.unroll[axis] == 1) continue;
      count *= tile_.unroll[axis];
      sets *= std::min(tile_.unroll[axis], page_elements / std::gcd(page_elements, rows.steps[axis]));
    }
    const int64_t excess = ceil_div(count, sets) - machine_.l1_ways;
    return excess > 0 ? std::pow(machine_.crowded_set_factor, ceil_div(excess, machine_.crowded_rows)) : 1;
  }

  double cycles() {
    double total = all_tiles(tile_.unroll, 0, sliding_axis(profile_, tile_)) * crowding();
    for (const int axis : profile_.spatial) {
      if (std::ranges::count(axes_, axis) == 0) total *= static_cast<double>(counts_[axis]);
    }
    // Each unrolled axis adds versions of the code and streams of memory, the more so the further out it lies.
    double penalty = machine_.unrolled_axis_factor;
    bool guard_inside = false;
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis, penalty += machine_.outer_axis_increment) {
      if (*axis == tile_.vector_axis) continue;
      const bool guarded =
          std::ranges::any_of(profile_.body, [&](const Operand& operand) { return operand.guarded_along(*axis); });
      if (tile_.unroll[*axis] > 1) {
        total *= profile_.reductions.empty() ? machine_.unrolled_map_factor * penalty : penalty;
        if (guarded && guard_inside)
          total *= profile_.columns.empty() ? machine_.tested_guard_factor : machine_.tested_guard_product_factor;
      }
      guard_inside |= guarded && counts_[*axis] > kMostLoopsWithoutInterior;
    }
    return total + packing_;
  }

  const StageProfile& profile_;
  const MachineModel& machine_;
  const Spans& extents_;
  const Spans& limits_;
  std::vector<int> axes_;  // that may be unrolled
  RegisterTile tile_;
  Spans counts_;         // the extents, in vectors along the vector axis
  bool across_ = false;  // the lanes are parts of one sum
  const bool has_function_ = applies_function(profile_.stage.epilogue);
  double steps_ = 1;
  double packing_ = 0;  // cycles to copy the inputs whose lanes lie apart
  std::vector<double> load_costs_, epilogue_costs_;
};

// Decides one property, and keeps the tiles that have it. They are sorted, best first.
template <typename Property>
void narrow(Sketch& sketch, DecisionKey key, std::vector<RegisterTile>& tiles, Property property) {
  std::vector<int64_t> options;
  for (const RegisterTile& tile : tiles) {
    if (tile.cycles <= kWorstOffered * tiles[0].cycles) options.push_back(property(tile));
  }
  const int64_t chosen = sketch.decide(std::move(key), std::move(options), property(tiles[0]));
  std::erase_if(tiles, [&](const RegisterTile& tile) { return property(tile) != chosen; });
}

}  // namespace

int sliding_axis(const StageProfile& profile, const RegisterTile& tile) {
  if (profile.reductions.empty() || profile.has_table || tile.vector_axis < 0) return -1;
  const int tap = profile.reductions.back();
  if (tap == tile.vector_axis || profile.longest(tap) > kLongestWindow) return -1;
  for (const Operand& operand : profile.body) {
    if (!operand.varies(tile.vector_axis) || !operand.varies(tap)) continue;
    for (const Index& index : operand.access.indices) {
      if (index.affine.coefficient(tap) == 0) continue;
      for (const auto [axis, step] : index.affine.terms()) {
        if (axis != tile.vector_axis && tile.unroll[axis] > 1) return axis;
      }
    }
  }
  return -1;
}

RegisterTile choose_register_tile(Sketch& sketch, const StageProfile& profile, const Spans& limits,
                                  const std::vector<bool>& left_serial) {
  const auto usable = [&](int axis) { return limits[axis] > 1 && !profile.in_table[axis] && !left_serial[axis]; };
  std::vector<int> axes;
  std::ranges::copy_if(profile.spatial, std::back_inserter(axes), usable);
  if (axes.size() > kMostAxes) axes.erase(axes.begin(), axes.end() - kMostAxes);
  std::vector<int> vector_axes(axes.rbegin(), axes.rend());
  if (profile.dot != nullptr) {
    std::erase_if(vector_axes, [&](int axis) { return std::ranges::count(profile.columns, axis) == 0; });
    if (vector_axes.empty()) vector_axes.push_back(-1);
  } else {
    if (!profile.reductions.empty() && usable(profile.reductions.back()))
      vector_axes.push_back(profile.reductions.back());
    if (vector_axes.empty() || limits[vector_axes[0]] < kShortestSureVector) vector_axes.push_back(-1);
  }

  if (profile.shares_panels && std::ranges::count(axes, profile.columns.back()) > 0) {
    vector_axes = {profile.columns.back()};
  }
  MachineModel machine(sketch.target());
  // LLVM keeps a transform's coefficients in registers across the loops beside it, and may then spill the sums.
  const State& state = sketch.state();
  const auto is_table = [](const Tensor& tensor) { return tensor.role == Role::Table; };
  if (state.nest(profile.id).attachment && machine.vector_registers > kFewRegisters &&
      std::ranges::any_of(state.dag.tensors, is_table)) {
    machine.early_load_registers += kCoefficientRegisters;
  }
  std::vector<RegisterTile> tiles;
  for (const int axis : vector_axes) TileModel(profile, machine, limits, axes, axis).add_tiles(tiles);
  const double best = std::ranges::min(tiles, {}, &RegisterTile::cycles).cycles;
  std::erase_if(tiles, [&](const RegisterTile& tile) { return tile.cycles > kWorstOffered * kWorstOffered * best; });
  std::ranges::stable_sort(tiles, {}, &RegisterTile::cycles);

  narrow(sketch, {profile.id, DecisionKind::Vector}, tiles, [](const RegisterTile& tile) { return tile.vector_axis; });
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    narrow(sketch, {profile.id, DecisionKind::Unroll, *axis}, tiles,
           [&](const RegisterTile& tile) { return tile.unroll[*axis]; });
  }
  return tiles[0];
}

}  // namespace tilesmith
