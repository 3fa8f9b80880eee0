// Each result of a register tile gets an accumulator. A reduction loop outside the block makes passes over the results,
// which hold the partial sums in between. For C[i, j] = max(sum(k) A[i, k] * B[k, j], 0):
//
//   for k.0 in 0..2:                     for k0 in 0..2, for i:
//     for i:                               sum = 0 if k0 == 0, else C[i, 0 : 8]
//       for k.1 in 0..16:          ->      for k1 in 0..16: sum += A[i, k] * B[k, 0 : 8]
//         vector for j in 0..8:            C[i, 0 : 8] = max(sum, 0) if k0 == 1, else sum
//
// A vector along a reduction axis keeps a partial result in each lane, and they are combined before the store.
#include "loops/accumulators.h"

#include <map>

#include "loops/register_block.h"
#include "loops/softmax_peak.h"
#include "loops/tile_prefetch.h"

namespace tilesmith {
namespace {

using ir::Register;

class ReductionTile {
 public:
  ReductionTile(const NestWalk& walk, const Cursor& at)
      : walk_(walk),
        builder_(walk.builder),
        stage_(walk.stage),
        loops_(walk.nest.loops),
        at_(at),
        reducer_(*stage_.reducer),
        dtype_(stage_.body.dtype()),
        identity_(identity_of(reducer_, dtype_)),
        across_lanes_(!loops_.empty() && loops_.back().kind == LoopKind::Vector && walk.is_reduction(loops_.back())) {}

  void run() {
    each_sum([&](Point& point, Register& sum) {
      prefetch_tile_end(walk_.context, stage_, point);
      sum = builder_.accumulator(dtype_, across_lanes_ ? static_cast<int>(loops_.back().count) : point.lanes());
    });
    builder_.branch(pass_is(Pass::First), [&] { clear(); }, [&] { resume(); });
    add_terms();
    if (!stage_.epilogue) return store({});
    builder_.branch(pass_is(Pass::Last), [&] { store(stage_.epilogue); }, [&] { store({}); });
  }

 private:
  enum class Pass { First, Last };

  Register& sum_at(const Cursor& at) {
    std::vector<int64_t> place = at.offsets;
    for (size_t axis = 0; axis < place.size(); ++axis) place[axis] = stage_.axes[axis].reduction ? 0 : place[axis];
    return sums_[place];
  }

  void each_sum(const std::function<void(Point&, Register&)>& emit) {
    for_each_result(walk_, at_, walk_.sums, [&](const Cursor& inner) {
      Point point = walk_.point(inner);
      emit(point, sum_at(inner));
    });
  }

  // The conditions under which the reduction loops outside the block are all in that iteration.
  std::vector<Guard> pass_is(Pass pass) const {
    std::vector<Guard> conditions;
    const std::vector<int64_t> spans = walk_.nest.spans(walk_.block);
    for (size_t axis = 0; axis < spans.size(); ++axis) {
      if (!stage_.axes[axis].reduction) continue;
      const int64_t start = pass == Pass::Last ? (stage_.axes[axis].extent - 1) / spans[axis] * spans[axis] : 0;
      conditions.push_back({at_.axes[axis] - start, 1});
    }
    return conditions;
  }

  void clear() {
    each_sum([&](Point&, Register& sum) { builder_.assign(sum, builder_.literal(dtype_, identity_)); });
  }

  void resume() {
    each_sum([&](Point& point, Register& sum) {
      const Register partial = builder_.read(point.address(stage_.store), point.lanes(), identity_);
      builder_.assign(sum, partial, across_lanes_ ? std::optional(identity_) : std::nullopt);
    });
  }

  void add_terms() {
    const bool may_drop_nan = is_softmax_peak(walk_.context.state.dag, stage_);
    for_each_copy(walk_, at_, walk_.sums, loops_.size(), [&](const Cursor& inner) {
      walk_.point(inner).accumulate(sum_at(inner), reducer_, stage_.body, may_drop_nan);
    });
  }

  void store(const Expr& epilogue) {
    each_sum([&](Point& point, Register& sum) {
      const Register total = across_lanes_ ? builder_.reduce_lanes(reducer_, sum) : sum;
      store_result(walk_, point, epilogue ? point.value(epilogue, total) : total);
    });
  }

  const NestWalk& walk_;
  PhaseBuilder& builder_;
  const Stage& stage_;
  const std::vector<Loop>& loops_;
  const Cursor& at_;
  Op reducer_;
  DType dtype_;
  Scalar identity_;
  bool across_lanes_;
  std::map<std::vector<int64_t>, Register> sums_;  // by position in the tile
};

}  // namespace

void lower_reduction_tile(const NestWalk& walk, const Cursor& at) { ReductionTile(walk, at).run(); }

}  // namespace tilesmith
