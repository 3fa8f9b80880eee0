#include "cost/estimate.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compute/narrow_product.h"
#include "compute/paired_product.h"
#include "compute/product.h"
#include "cost/machine_model.h"
#include "loops/transposes.h"
#include "schedule/invariants.h"
#include "schedule/widening_pack.h"

namespace tilesmith {
namespace {

double nonzero_share(const TensorData& table) {
  int64_t zeros = 0;
  for (int64_t i = 0; i < table.size(); ++i) zeros += table.real_at(i) == 0 ? 1 : 0;
  return 1 - static_cast<double>(zeros) / static_cast<double>(table.size());
}

struct Operand {
  const Access* access = nullptr;
  Affine offset;
  bool in_epilogue = false;
  bool is_store = false;
  bool constant = false;
  bool packed = false;

  bool moves_with(int axis) const { return offset.coefficient(axis) != 0 || !access->is_affine(); }
};

class StageAnalysis {
 public:
  StageAnalysis(const State& state, StageId id, const Target& target, const MachineModel& machine)
      : state_(state), stage_(state.stage(id)), nest_(state.nest(id)), machine_(machine) {
    cost_.stage = id;
    const Loop* loop = nest_.loop_of(LoopKind::Dot);
    if (const std::optional<NarrowOperands> pair = loop != nullptr ? narrow_operands(stage_) : std::nullopt) {
      dot_ = best_dot_product(target, (*pair)[0].dtype(), (*pair)[1].dtype(), static_cast<int>(loop->count));
    }
  }

  StageCost analyse(bool cold_weights) {
    read_placement();
    read_tile();
    read_expressions();
    count_instructions();
    count_traffic();
    count_copies();
    add_up(cold_weights);
    return cost_;
  }

 private:
  // Along an axis that varies, a loop may have room for more than the axis has.
  static double trips(const Nest& nest, const Loop& loop) {
    return static_cast<double>(std::min(loop.count, ceil_div(nest.extents[loop.ref.axis], loop.stride)));
  }

  static double trips(const Nest& nest, size_t end) {
    double product = 1;
    for (size_t i = 0; i < end; ++i) product *= trips(nest, nest.loops[i]);
    return product;
  }

  // An attached stage runs inside its consumers' loops, and shares their threads.
  void read_placement() {
    const Nest* root = &nest_;
    while (root->attachment) {
      const Attachment& at = *root->attachment;
      root = &state_.nest(at.consumer);
      cost_.invocations *= trips(*root, root->position(at.loop).value_or(0) + 1);
    }
    double largest_share = 1;  // of the work, in a chunk that is not cut short by an extent
    for (const Loop& loop : root->loops) {
      if (loop.kind != LoopKind::Parallel) continue;
      cost_.chunks *= static_cast<double>(loop.count);
      const auto extent = static_cast<double>(root->extents[loop.ref.axis]);
      largest_share *= loop.ref.level == 0 ? std::min(1.0, static_cast<double>(loop.stride) / extent)
                                           : 1 / static_cast<double>(loop.count);
    }
    const double threads = machine_.threads;
    cost_.thread_use = 1 / (threads * std::min(1.0, std::ceil(cost_.chunks / threads) * largest_share));
  }

  void read_tile() {
    tile_.assign(stage_.axes.size(), 1);
    std::vector<double> covered(stage_.axes.size(), 1);
    const size_t block = nest_.block_start(stage_);
    double terms_at_once = 1;
    const auto full_lanes = static_cast<double>(lanes_for(stage_, machine_.lanes));
    for (size_t i = 0; i < nest_.loops.size(); ++i) {
      const Loop& loop = nest_.loops[i];
      const auto count = static_cast<double>(loop.count);
      const bool reduction = stage_.axes[loop.ref.axis].reduction;
      if (loop.kind == LoopKind::Vector) {
        vector_axis_ = loop.ref.axis;
        lanes_ = std::min(count, full_lanes);
        tile_[loop.ref.axis] *= std::ceil(count / lanes_);
      } else if (loop.kind == LoopKind::Dot && dot_ != nullptr) {
        terms_at_once = count;
      } else if (loop.in_registers()) {
        tile_[loop.ref.axis] *= count;
      } else if (loop.count > 1) {
        cost_.inner_trips = count;
        if (i >= block) cost_.block_trips *= count;
        if (i < block && reduction) cost_.reduction_passes *= count;
      }
      if (loop.in_registers()) covered[loop.ref.axis] *= count;
    }
    passes_ = points_ = cost_.invocations;
    double steps = cost_.invocations;  // vector or scalar
    for (int axis = 0; axis < std::ssize(tile_); ++axis) {
      const auto extent = static_cast<double>(nest_.extents[axis]);
      points_ *= extent;
      passes_ *= std::ceil(extent / covered[axis]);
      steps *= axis == vector_axis_ ? std::ceil(extent / lanes_) : extent;
      double& side = axis == vector_axis_          ? (cost_.vectors = 1)
                     : stage_.axes[axis].reduction ? cost_.reduction_unroll
                                                   : cost_.rows;
      side *= tile_[axis];
    }
    cost_.lane_use = points_ / (steps * full_lanes);
    cost_.tile_fill = steps / terms_at_once / (passes_ * tile_steps());
  }

  double accumulators() const { return cost_.rows * std::max(1.0, cost_.vectors); }
  double tile_steps() const { return accumulators() * cost_.reduction_unroll; }

  void add_operand(const Access& access, bool in_epilogue, bool is_store) {
    const auto packs = [&](const step::Pack& pack) { return pack.tensor == access.tensor; };
    operands_.push_back({&access, flat_offset(state_.dag.tensor(access.tensor), access), in_epilogue, is_store,
                         state_.is_constant(access.tensor), !is_store && std::ranges::any_of(nest_.packs, packs)});
  }

  // A table of coefficients that the register tile covers becomes literals, and its zeros drop their terms.
  bool folds_away(const Tensor& tensor, const Access& access) const {
    const auto unrolled = [&](const Affine::Term& term) {
      return tile_[term.variable] >= static_cast<double>(nest_.extents[term.variable]);
    };
    return holds_coefficients(tensor, stage_) && access.is_affine() &&
           std::ranges::all_of(flat_offset(tensor, access).terms(), unrolled);
  }

  // Returns the instructions of one evaluation.
  double read_expression(const Expr& root, bool in_epilogue) {
    double instructions = 0;
    double density = 1;
    visit(root, [&](const Expr& expr) {
      if (const auto* load = expr.as<Load>()) {
        const Tensor& tensor = state_.dag.tensor(load->access.tensor);
        if (folds_away(tensor, load->access)) {
          density = nonzero_share(tensor.table);
        } else {
          add_operand(load->access, in_epilogue, false);
        }
      }
      if (const auto* apply = expr.as<Apply>()) {
        instructions += machine_.instructions(apply->op, lanes_);
        if (!in_epilogue && !(dot_ != nullptr && apply->op == Op::Cast)) cost_.flops += points_;
      }
    });
    if (!in_epilogue) density_ = density;
    return instructions;
  }

  void read_expressions() {
    body_instructions_ = read_expression(stage_.body, false);
    if (stage_.reducer) {
      body_instructions_ += match_product(stage_) ? 0 : 1;  // a multiply-add is one
      cost_.flops += points_;
    }
    if (dot_ != nullptr) body_instructions_ = MachineModel::instructions(*dot_);
    if (paired_) {
      body_instructions_ = machine_.paired_instructions();
      cost_.flops = 2 * body_instructions_ * points_;
    }
    cost_.flops *= density_;
    body_instructions_ *= density_;
    if (dot_ == nullptr) share_widenings();
    if (stage_.epilogue) epilogue_instructions_ = read_expression(stage_.epilogue, true);
    add_operand(stage_.store, true, true);
  }

  // A float product widens each vector of an operand once, for all the sums of the tile that use it.
  void share_widenings() {
    const std::optional<Product> product = match_product(stage_);
    if (!product || product->dtype != DType::Float32 || !product->has_two_operands() || product->has_plain_operands())
      return;
    body_instructions_ = 1;
    cost_.flops = 2 * points_;
    const step::Pack* apart = widening_pack(state_, cost_.stage);
    for (const Factor& factor : product->factors) {
      factors_.push_back(&factor.load()->access);
      if (apart != nullptr && apart->tensor == factors_.back()->tensor) continue;
      double share = 1;
      for (int axis = 0; axis < std::ssize(tile_); ++axis) {
        if (!stage_.axes[axis].reduction && !depends_on(factor.load()->access, axis)) share /= tile_[axis];
      }
      visit(factor.value, [&](const Expr& part) { body_instructions_ += part.as<Apply>() != nullptr ? share : 0; });
    }
  }

  // A scale or a zero point waits in no register.
  bool is_parameter(const Operand& operand) const {
    return !factors_.empty() && std::ranges::count(factors_, operand.access) == 0;
  }

  bool is_transposed(const Operand& operand) const {
    const int64_t step = operand.offset.coefficient(vector_axis_);
    const auto fills_block = [&](const Affine::Term& term) {
      return term.coefficient == 1 && tile_[term.variable] >= static_cast<double>(transposed_count(step));
    };
    return operand.access->is_affine() && operand.access->guards.empty() &&
           may_transpose(state_.dag.tensor(operand.access->tensor).dtype, static_cast<int64_t>(lanes_), step) &&
           std::ranges::any_of(operand.offset.terms(), fills_block);
  }

  void count_instructions() {
    double body_loads = 0;
    double end_accesses = 0;  // when a block ends
    double held = 0;          // operands that wait in registers while the others stream past
    double streamed = 0;
    for (const Operand& operand : operands_) {
      double distinct = 1;
      for (int axis = 0; axis < std::ssize(tile_); ++axis) distinct *= operand.moves_with(axis) ? tile_[axis] : 1;
      const bool gathers = vector_axis_ >= 0 && operand.moves_with(vector_axis_) && !operand.packed &&
                           operand.offset.coefficient(vector_axis_) != 1;
      const bool in_blocks = gathers && is_transposed(operand);
      const double count =
          distinct *
          (gathers ? machine_.gather_loads_per_lane * lanes_ * (in_blocks ? machine_.transposed_share : 1) : 1);
      const double times = passes_ / (operand.in_epilogue ? cost_.block_trips : 1);
      (operand.in_epilogue ? end_accesses : body_loads) += count;
      (operand.is_store ? cost_.stores : cost_.loads) += count * times;
      if (gathers && !in_blocks) cost_.gathers += count * times;
      if (!operand.access->guards.empty() && !operand.packed) cost_.guarded_loads += count * times;
      if (operand.in_epilogue || is_parameter(operand)) continue;
      held += distinct / cost_.reduction_unroll;
      streamed = std::max(streamed, distinct / cost_.reduction_unroll);
    }
    cost_.registers = stage_.reducer ? accumulators() + std::max(0.0, held - streamed) + 1 : 1;
    if (paired_)
      cost_.registers =
          MachineModel::paired_registers(accumulators(), std::min(cost_.rows, std::max(1.0, cost_.vectors)));
    if (dot_ != nullptr) cost_.registers += dot_->instructions - 1;
    const double spills = std::max(0.0, cost_.registers - machine_.vector_registers) * cost_.reduction_unroll;
    const double arithmetic = body_instructions_ * tile_steps();
    cost_.tile_instructions = arithmetic + body_loads + machine_.spill_instructions * spills;
    cost_.arithmetic = arithmetic * cost_.tile_fill * passes_;

    const double throughput = std::max({arithmetic / machine_.arithmetic_ports,
                                        (body_loads + spills) / machine_.load_ports, spills * machine_.store_cycles,
                                        (cost_.tile_instructions + machine_.loop_instructions) / machine_.issue_width});
    const double latency = cost_.block_trips > 1 ? machine_.sum_latency_cycles * cost_.reduction_unroll : 0;
    const double partial_sums = cost_.reduction_passes > 1 ? accumulators() : 0;
    const double epilogue = epilogue_instructions_ * accumulators() / cost_.reduction_passes;
    const double block_end = (end_accesses + partial_sums + epilogue) / machine_.load_ports +
                             (stage_.reducer ? machine_.sum_start_cycles : 0);
    cost_.core_cycles = passes_ * (std::max(throughput * cost_.tile_fill, latency) + block_end / cost_.block_trips +
                                   machine_.loop_entry_cycles / cost_.inner_trips) +
                        cost_.guarded_loads / machine_.issue_width;
  }

  // The bytes of the cache lines that an operand touches while each axis moves over `spans`.
  double footprint(const Operand& operand, const std::vector<int64_t>& spans) const {
    const Tensor& tensor = state_.dag.tensor(operand.access->tensor);
    double elements = 1;
    double run = 1;  // adjacent elements
    for (size_t dim = 0; dim < tensor.shape.size(); ++dim) {
      const Index& index = operand.access->indices[dim];
      int64_t reach = 1;
      int64_t distinct = 1;
      for (const auto& [axis, coefficient] : index.affine.terms()) {
        reach += std::abs(coefficient) * (spans[axis] - 1);
        distinct *= spans[axis];
      }
      const auto size = static_cast<double>(std::min({reach, distinct, tensor.shape[dim]}));
      elements *= size;
      if (tensor.strides[dim] == 1) run = std::max(run, size);
    }
    const double run_bytes = run * static_cast<double>(byte_size(tensor.dtype));
    const double lines = operand.packed ? run_bytes : std::ceil(run_bytes / machine_.line_bytes) * machine_.line_bytes;
    return std::min(elements / run * lines, static_cast<double>(tensor.span_bytes()));
  }

  // An operand is fetched once for each iteration of the loops outside the largest nest that fits the cache, apart
  // from the nearest loop if it does not move the operand.
  void count_traffic() {
    std::vector<int64_t> spans(stage_.axes.size(), 1);
    std::vector<double> bytes(operands_.size(), 0);
    double outer_trips = cost_.invocations * trips(nest_, nest_.loops.size());
    double resident = 0;
    for (size_t position = nest_.loops.size() + 1; position-- > 0;) {
      if (position < nest_.loops.size()) {
        const Loop& loop = nest_.loops[position];
        if (loop.count == 1) continue;
        outer_trips /= trips(nest_, loop);
        spans[loop.ref.axis] = std::min(spans[loop.ref.axis] * loop.count, nest_.extents[loop.ref.axis]);
        note_reuse(loop, bytes);
      }
      const double inner_resident = std::exchange(resident, 0);
      double all = 0;
      double constants = 0;
      for (size_t i = 0; i < operands_.size(); ++i) {
        bytes[i] = footprint(operands_[i], spans);
        resident += bytes[i];
        all += bytes[i] * outer_trips;
        if (operands_[i].constant) constants += bytes[i] * outer_trips;
      }
      if (inner_resident <= machine_.nest_share * machine_.l1_bytes) cost_.l1_traffic = all;
      if (inner_resident > machine_.nest_share * machine_.l2_bytes) continue;
      cost_.l2_traffic = all;
      cost_.constant_traffic = constants;
    }
    for (size_t i = 0; i < operands_.size(); ++i) cost_.constant_bytes += operands_[i].constant ? bytes[i] : 0;
  }

  // `bytes` are the operands' footprints inside `loop`.
  void note_reuse(const Loop& loop, const std::vector<double>& bytes) {
    if (loop.in_registers()) return;
    double shared = 0;
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (operands_[i].moves_with(loop.ref.axis)) continue;
      shared += bytes[i];
      if (operands_[i].constant && !operands_[i].in_epilogue && cost_.constant_run == 0) cost_.constant_run = bytes[i];
    }
    if (loop.kind == LoopKind::Parallel) cost_.shared_bytes = shared;
  }

  std::vector<int64_t> whole_axes() const {
    std::vector<int64_t> extents;
    for (const Axis& axis : stage_.axes) extents.push_back(axis.extent);
    return extents;
  }

  void count_copies() {
    for (const step::Pack& pack : nest_.packs) {
      const auto operand = std::ranges::find_if(operands_, [&](auto& o) { return o.access->tensor == pack.tensor; });
      if (operand == operands_.end() || (operand->constant && !pack.loop)) continue;
      const size_t first = pack.loop ? nest_.position(*pack.loop).value_or(0) + 1 : 0;
      double bytes = footprint(*operand, nest_.spans(first));
      if (widened_by(state_, pack)) {
        bytes = sizeof(float);
        for (const Loop& loop : packed_loops(state_, pack)) bytes *= static_cast<double>(loop.count);
      }
      cost_.packed_bytes +=
          pack.shared ? footprint(*operand, whole_axes()) : cost_.invocations * trips(nest_, first) * bytes;
    }
    for (const step::Prefetch& prefetch : nest_.prefetches) {
      cost_.prefetches += cost_.invocations * trips(nest_, nest_.position(prefetch.loop).value_or(0) + 1);
      cost_.prefetch_distance = std::max(cost_.prefetch_distance, static_cast<double>(prefetch.distance));
    }
  }

  void add_up(bool cold_weights) {
    const double core = cost_.core_cycles + cost_.prefetches / machine_.issue_width;
    const double streamed = cold_weights ? cost_.constant_bytes / machine_.memory_bytes_per_cycle : 0;
    const double memory = cost_.l1_traffic / machine_.l2_bytes_per_cycle +
                          cost_.l2_traffic / machine_.l3_bytes_per_cycle +
                          streamed * (cost_.prefetches > 0 ? machine_.prefetched_share : 1);
    const double work = machine_.overlapped(core, memory) + cost_.packed_bytes / machine_.copy_bytes_per_cycle;
    cost_.cycles = work / (cost_.thread_use * machine_.threads) + machine_.loop_entry_cycles * cost_.invocations;
    if (!nest_.attachment && cost_.chunks > 1) {
      cost_.cycles += machine_.barrier_cycles + machine_.item_cycles * cost_.chunks / machine_.threads;
    }
  }

  const State& state_;
  const Stage& stage_;
  const Nest& nest_;
  const MachineModel& machine_;
  const DotProduct* dot_ = nullptr;  // what the Dot loop becomes
  const bool paired_ = match_paired_product(stage_).has_value();
  StageCost cost_;

  std::vector<Operand> operands_;
  std::vector<double> tile_;  // by axis: vectors or scalars in the register tile
  int vector_axis_ = -1;
  double lanes_ = 1;
  double points_ = 1;
  double passes_ = 1;                   // over the register tile
  double density_ = 1;                  // the share of the body's terms that are computed
  std::vector<const Access*> factors_;  // of a product that widens its operands
  double body_instructions_ = 0;
  double epilogue_instructions_ = 0;
};

}  // namespace

std::vector<StageCost> stage_costs(const State& state, const Target& target, bool cold_weights) {
  const MachineModel machine(target);
  std::vector<StageCost> costs;
  for (const StageId id : state.order) {
    if (!state.is_constant(state.stage(id).store.tensor)) {
      costs.push_back(StageAnalysis(state, id, target, machine).analyse(cold_weights));
    }
  }
  return costs;
}

double analytic_ms(const std::vector<StageCost>& costs, const Target& target) {
  const MachineModel machine(target);
  double cycles = machine.call_cycles;
  for (const StageCost& cost : costs) cycles += cost.cycles;
  return cycles / machine.cycles_per_ms;
}

double analytic_ms(const State& state, const Target& target, bool cold_weights) {
  return analytic_ms(stage_costs(state, target, cold_weights), target);
}

}  // namespace tilesmith
