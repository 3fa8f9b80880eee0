// Each result of a register tile gets an accumulator. A reduction loop outside the block makes passes over the results,
// which hold the partial sums in between. For C[i, j] = max(sum(k) A[i, k] * B[k, j], 0):
//
//   for k.0 in 0..2:                     for k0 in 0..2, for i:
//     for i:                               sum = 0 if k0 == 0, else C[i, 0 : 8]
//       for k.1 in 0..16:          ->      for k1 in 0..16: sum += A[i, k] * B[k, 0 : 8]
//         vector for j in 0..8:            C[i, 0 : 8] = max(sum, 0) if k0 == 1, else sum
//
// Were k.1 to have 2048 iterations, the sum's plan (sum_plan.h) would make it:
//
//   sum = 0; total = 0
//   for run in 0..4:
//     for k1 in 0..512: sum += A[i, k] * B[k, 0 : 8]
//     total += sum; sum = 0
//   sum += total
//   if k0 != 0: sum += C[i, 0 : 8]
//
// A vector along a reduction axis keeps a partial result in each lane, and they are combined before the store. A Dot
// loop inside a vector adds its 2 or 4 terms to each lane in one statement.
#include "loops/accumulators.h"

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "compute/paired_product.h"
#include "loops/loop_regions.h"
#include "loops/register_block.h"
#include "loops/softmax_peak.h"
#include "loops/tile_edges.h"
#include "loops/tile_prefetch.h"
#include "schedule/invariants.h"

namespace tilesmith {
namespace {

using ir::Register;

class ReductionTile {
 public:
  ReductionTile(const NestWalk& walk, const SumPlan& plan, const Cursor& at)
      : walk_(walk),
        plan_(plan),
        builder_(walk.builder),
        stage_(walk.stage),
        loops_(walk.nest.loops),
        at_(at),
        reducer_(*stage_.reducer),
        dtype_(stage_.body.dtype()),
        identity_(identity_of(reducer_, dtype_)),
        across_lanes_(!loops_.empty() && loops_.back().kind == LoopKind::Vector && walk.is_reduction(loops_.back())),
        invariants_(invariant_parts(stage_)) {}

  void run() {
    each_sum([&](Point& point, Sum& sum) {
      prefetch_results(walk_, point);
      sum.partial = builder_.accumulator(dtype_, across_lanes_ ? static_cast<int>(loops_.back().count) : point.lanes());
      for (const Expr& part : invariants_) sum.invariants.push_back(point.value(part));
    });
    plan_.folds_passes ? clear() : builder_.branch(pass_is(Pass::First), [&] { clear(); }, [&] { resume(); });
    plan_.runs ? add_runs(*plan_.runs) : add_terms(at_, walk_.sums);
    if (plan_.folds_passes) fold_pass();
    if (!stage_.epilogue) return store({});
    builder_.branch(pass_is(Pass::Last), [&] { store(stage_.epilogue); }, [&] { store({}); });
  }

 private:
  enum class Pass { First, Last };

  struct Sum {
    Register partial;                  // the accumulator
    std::vector<Register> invariants;  // the values of invariants_
  };
  using Emit = std::function<void(Point&, Sum&)>;

  Sum& sum_at(const Cursor& at) {
    std::vector<int64_t> place = at.offsets;
    for (size_t axis = 0; axis < place.size(); ++axis) place[axis] = stage_.axes[axis].reduction ? 0 : place[axis];
    return sums_[place];
  }

  // The sums that the loops from `first` inwards add to.
  void each_sum(const Cursor& at, size_t first, const Emit& emit) {
    for_each_result(walk_, at, first, [&](const Cursor& inner) {
      Point point = walk_.point(inner);
      emit(point, sum_at(inner));
    });
  }
  void each_sum(const Emit& emit) { each_sum(at_, walk_.sums, emit); }

  // The conditions under which the reduction loops outside the block are all in that iteration.
  std::vector<Guard> pass_is(Pass pass) const {
    std::vector<Guard> conditions;
    const std::vector<int64_t> spans = walk_.nest.spans(walk_.block);
    for (size_t axis = 0; axis < spans.size(); ++axis) {
      if (!stage_.axes[axis].reduction) continue;
      if (pass == Pass::Last && stage_.axes[axis].varies()) {
        const Affine beyond = at_.axes[axis] + spans[axis] - builder_.size(stage_.axes[axis].varying);
        if (spans[axis] < stage_.axes[axis].extent) conditions.push_back(ir::not_negative(beyond));
        continue;
      }
      const int64_t start = pass == Pass::Last ? (stage_.axes[axis].extent - 1) / spans[axis] * spans[axis] : 0;
      conditions.push_back({at_.axes[axis] - start, 1});
    }
    return conditions;
  }

  Register identity() { return builder_.literal(dtype_, identity_); }
  int lanes_of(const Sum& sum) const { return builder_.type(sum.partial).lanes; }
  Register earlier_passes(Point& point) { return builder_.read(point.address(stage_.store), point.lanes(), identity_); }

  void clear() {
    each_sum([&](Point&, Sum& sum) { builder_.assign(sum.partial, identity()); });
  }

  void resume() {
    each_sum([&](Point& point, Sum& sum) {
      builder_.assign(sum.partial, earlier_passes(point), across_lanes_ ? std::optional(identity_) : std::nullopt);
    });
  }

  void add_terms(const Cursor& at, size_t first) {
    if (const std::optional<PairedProduct> paired = match_paired_product(stage_)) return add_pairs(at, first, *paired);
    if (first == loops_.size() || loops_.back().kind != LoopKind::Dot) return add_each_term(at, first, stage_.body);
    const NarrowOperands operands = narrow_operands(stage_).value();
    const int axis = loops_.back().ref.axis;
    const Continuation word = [&](const Cursor& placed) { add_word(placed, operands); };
    for_each_copy(walk_, at, first, loops_.size() - 1, [&](const Cursor& inner) {
      inner.valid[axis] ? word(inner) : for_each_version(walk_, inner, axis, word);
    });
  }

  // The steps of a Dot loop. Where some are missing, or lie apart, it is unrolled like any other.
  void add_word(const Cursor& at, const NarrowOperands& operands) {
    const Loop& loop = loops_.back();
    const int axis = loop.ref.axis;
    const Interval valid = at.valid[axis].value();
    walk_.context.counters[loop.counter] = 0;
    const bool is_whole = valid.low <= at.offsets[axis] && at.offsets[axis] + loop.count - 1 <= valid.high;
    const Lanes steps{static_cast<int>(loop.count), axis, loop.counter};
    if (!is_whole || !walk_.point(at).add_dot(sum_at(at).partial, operands, steps)) {
      add_each_term(at, loops_.size() - 1, stage_.body);
    }
  }

  // All of the tile's pairs come before its third terms, so that the operands of only one wait in registers.
  void add_pairs(const Cursor& at, size_t first, const PairedProduct& paired) {
    size_t results = loops_.size();
    while (results > first && !walk_.is_reduction(loops_[results - 1])) --results;
    for_each_copy(walk_, at, first, results, [&](const Cursor& step) {
      for (const Expr& addend : paired.addends) {
        add_each_term(step, results, addend);
        builder_.fence();
      }
    });
  }

  void add_each_term(const Cursor& at, size_t first, const Expr& term) {
    const bool may_drop_nan = is_softmax_peak(walk_.context.state.dag, stage_);
    for_each_copy(walk_, at, first, loops_.size(), [&](const Cursor& inner) {
      const Sum& sum = sum_at(inner);
      prefetch_rows(walk_, inner, false);
      Point point = walk_.point(inner);
      for (size_t i = 0; i < invariants_.size(); ++i) point.assume(invariants_[i], sum.invariants[i]);
      point.accumulate(sum.partial, reducer_, term, may_drop_nan);
    });
  }

  // A sum's lanes lie side by side in the memory of a plan.
  static ir::Address slot(Point& point, const PackedView& memory) {
    ir::Address address = point.address(memory);
    address.lane_step = 1;
    return address;
  }

  void clear_slots(const PackedView& memory) {
    each_sum([&](Point& point, Sum& sum) { builder_.write(slot(point, memory), identity(), lanes_of(sum)); });
  }

  // total + sum. With `errors`, it is Kahan's: what one fold loses to rounding joins the next.
  Register folded(Point& point, Register total, const Sum& sum, const std::optional<PackedView>& errors) {
    const auto real = [&](Op op, std::vector<Register> operands) {
      return builder_.compute(op, dtype_, std::move(operands));
    };
    if (!errors) return real(Op::Add, {total, sum.partial});
    const Register addend = real(Op::Add, {sum.partial, builder_.read(slot(point, *errors), lanes_of(sum), identity_)});
    const Register result = real(Op::Add, {total, addend});
    const Register lost = real(Op::Add, {real(Op::Sub, {total, result}), addend});
    // An infinite total has lost nothing, and must not become a NaN.
    const Register infinity = builder_.literal(dtype_, make_scalar(dtype_, std::numeric_limits<double>::infinity()));
    const Register finite = builder_.compute(Op::Less, DType::Bool, {real(Op::Abs, {lost}), infinity});
    builder_.write(slot(point, *errors), real(Op::Select, {finite, lost, identity()}), lanes_of(sum));
    return result;
  }

  void fold_run(const Runs& runs, const Cursor& at) {
    each_sum(at, runs.position + 1, [&](Point& point, Sum& sum) {
      const Register total = builder_.read(slot(point, runs.totals), lanes_of(sum), identity_);
      builder_.write(slot(point, runs.totals), folded(point, total, sum, runs.errors), lanes_of(sum));
      builder_.assign(sum.partial, identity());
    });
    builder_.forget_values();
  }

  void add_runs(const Runs& runs) {
    clear_slots(runs.totals);
    if (runs.errors) clear_slots(*runs.errors);
    const Loop& cut = loops_[runs.position];
    const Continuation terms = [&](const Cursor& inner) { add_terms(inner, runs.position + 1); };
    if (cut.in_registers() || runs.iterations == 1) {
      for_each_copy(walk_, at_, walk_.sums, runs.position + 1, [&](const Cursor& inner) {
        const int64_t iteration = walk_.context.counters[cut.counter].constant();
        terms(inner);
        // Counting from the first iteration, because a partial tile lacks the last.
        if (iteration % runs.iterations == 0) fold_run(runs, inner);
      });
    } else {
      for_each_copy(walk_, at_, walk_.sums, runs.position, [&](const Cursor& outer) {
        open_loop_in_runs(walk_, outer, runs.position, runs.iterations, terms, [&] { fold_run(runs, outer); });
      });
    }
    each_sum([&](Point& point, Sum& sum) {
      const Register total = builder_.read(slot(point, runs.totals), lanes_of(sum), identity_);
      builder_.update(sum.partial, Op::Add, {sum.partial, total});
    });
    builder_.forget_values();
  }

  void fold_pass() {
    each_sum([&](Point&, Sum& sum) {
      if (!across_lanes_) return;
      const Register all_lanes = builder_.reduce_lanes(reducer_, sum.partial);
      builder_.assign(sum.partial = builder_.accumulator(dtype_, 1), all_lanes);
    });
    const auto in_first = [&] {
      if (plan_.pass_errors) clear_slots(*plan_.pass_errors);
    };
    builder_.branch(pass_is(Pass::First), in_first, [&] {
      each_sum([&](Point& point, Sum& sum) {
        builder_.assign(sum.partial, folded(point, earlier_passes(point), sum, plan_.pass_errors));
      });
    });
  }

  void store(const Expr& epilogue) {
    for_each_result(walk_, at_, walk_.sums, [&](const Cursor& inner) { prefetch_rows(walk_, inner, true); });
    each_sum([&](Point& point, Sum& sum) {
      const Register total = across_lanes_ ? builder_.reduce_lanes(reducer_, sum.partial) : sum.partial;
      store_result(walk_, point, epilogue ? point.value(epilogue, total) : total);
    });
  }

  const NestWalk& walk_;
  const SumPlan& plan_;
  PhaseBuilder& builder_;
  const Stage& stage_;
  const std::vector<Loop>& loops_;
  const Cursor& at_;
  Op reducer_;
  DType dtype_;
  Scalar identity_;
  bool across_lanes_;
  std::vector<Expr> invariants_;              // computed once, before the reduction's loops
  std::map<std::vector<int64_t>, Sum> sums_;  // by position in the tile
};

}  // namespace

void lower_reduction_tile(const NestWalk& walk, const SumPlan& plan, const Cursor& at) {
  ReductionTile(walk, plan, at).run();
}

}  // namespace tilesmith
