// What lowering needs of a finished state. Loops with a count of 1 may stand anywhere.
#include <algorithm>

#include "compute/narrow_product.h"
#include "schedule/apply.h"
#include "schedule/text.h"

namespace tilesmith {
namespace {

constexpr int64_t kMostLanes = 64;
constexpr double kMostUnrolled = 512;  // copies of the body: beyond this, compiling takes longer than it can repay
constexpr double kLargestPack = 0x1p31;

class NestChecker {
 public:
  NestChecker(const State& state, StageId id)
      : state_(state), id_(id), stage_(state.stage(id)), nest_(state.nest(id)), block_(nest_.block_start(stage_)) {}

  Fault run() const {
    if (Fault fault = levels()) return fault;
    if (Fault fault = kinds()) return fault;
    for (const step::Pack& step : nest_.packs) {
      if (Fault fault = pack(step)) return fault;
    }
    for (const StageId other : state_.order) {
      const std::optional<Attachment>& attachment = state_.nest(other).attachment;
      if (!attachment || attachment->consumer != id_) continue;
      if (Fault fault = holds_work(attachment->loop, state_.stage(other).name)) return fault;
    }
    return std::nullopt;
  }

 private:
  std::string name(const Loop& loop) const { return loop_name(state_, id_, loop.ref); }

  Fault levels() const {
    std::vector<const Loop*> last(stage_.axes.size());
    for (const Loop& loop : nest_.loops) {
      if (loop.count == 1) continue;
      const Loop* outer = std::exchange(last[loop.ref.axis], &loop);
      if (outer == nullptr) continue;
      if (outer->ref.level > loop.ref.level) return refuse("{} must be outside {}", name(loop), name(*outer));
      if (outer->in_registers() && loop.kind == LoopKind::Unrolled && stage_.axes[loop.ref.axis].varies()) {
        return refuse("{} cannot be unrolled inside {}, as their axis varies", name(loop), name(*outer));
      }
      if (outer->in_registers() && !loop.in_registers()) {
        return refuse("{} is {}, so {} must be unrolled or a vector", name(*outer), to_string(outer->kind), name(loop));
      }
    }
    return std::nullopt;
  }

  Fault kinds() const {
    double copies = 1;
    bool may_be_parallel = !nest_.attachment;
    for (size_t p = 0; p < nest_.loops.size(); ++p) {
      const Loop& loop = nest_.loops[p];
      const bool reduction = stage_.axes[loop.ref.axis].reduction;
      if (loop.kind == LoopKind::Parallel && (reduction || !may_be_parallel)) {
        return refuse("{} cannot be parallel: only the outermost spatial loops of a root stage can", name(loop));
      }
      if (Fault fault = loop.kind == LoopKind::Dot ? dot(p) : std::nullopt) return fault;
      const bool is_innermost = p + 1 == nest_.loops.size() || nest_.loops[p + 1].kind == LoopKind::Dot;
      if (loop.kind == LoopKind::Vector && (!is_innermost || loop.count > kMostLanes)) {
        return refuse("{} cannot be a vector: only the innermost loop can, with up to {} lanes", name(loop),
                      kMostLanes);
      }
      if (loop.in_registers() && p < block_) {
        return refuse("{} is unrolled, so every spatial loop inside it must be unrolled or a vector", name(loop));
      }
      if (reduction && p < block_ && loop.count > 1 && stage_.body.dtype() != result_type()) {
        return refuse("{} is outside a spatial loop, and the result's type cannot hold partial sums", name(loop));
      }
      may_be_parallel &= loop.kind == LoopKind::Parallel || loop.count == 1;
      if (loop.kind == LoopKind::Unrolled) copies *= static_cast<double>(loop.count);
    }
    if (copies > kMostUnrolled)
      return refuse("the body is unrolled {} times, and the limit is {}", copies, kMostUnrolled);
    return std::nullopt;
  }

  Fault dot(size_t position) const {
    const Loop& loop = nest_.loops[position];
    if (!narrow_operands(stage_) || !stage_.axes[loop.ref.axis].reduction || (loop.count != 2 && loop.count != 4)) {
      return refuse("{} cannot be a dot product: that is 2 or 4 steps of a sum of narrow operands multiplied",
                    name(loop));
    }
    const Loop* before = position > 0 ? &nest_.loops[position - 1] : nullptr;
    if (position + 1 < nest_.loops.size() || loop.stride > 1 || before == nullptr || before->kind != LoopKind::Vector ||
        stage_.axes[before->ref.axis].reduction) {
      return refuse("{} cannot be a dot product: only the innermost loop can, inside a spatial vector", name(loop));
    }
    return std::nullopt;
  }

  DType result_type() const { return state_.dag.tensor(stage_.store.tensor).dtype; }

  Fault holds_work(LoopRef ref, const std::string& what) const {
    const size_t position = *nest_.position(ref);
    const auto parallel = [](const Loop& loop) { return loop.kind == LoopKind::Parallel; };
    if (position < block_ && std::none_of(nest_.loops.begin() + position + 1, nest_.loops.end(), parallel)) {
      return std::nullopt;
    }
    return refuse("{} is at {}, which must lie from the last parallel loop to the last serial spatial one", what,
                  name(nest_.loops[position]));
  }

  Fault pack(const step::Pack& step) const {
    const std::string what = "the pack of " + state_.dag.tensor(step.tensor).name;
    if (Fault fault = step.loop ? holds_work(*step.loop, what) : std::nullopt) return fault;
    for (const StageId writer : state_.writers(step.tensor)) {
      const std::optional<Attachment>& attachment = state_.nest(writer).attachment;
      if (attachment && step.shared) return refuse("{} is shared, and each region computes its own", what);
      if (attachment && attachment->consumer == id_ &&
          (!step.loop || nest_.position(*step.loop) < nest_.position(attachment->loop))) {
        return refuse("{} is outside the loop that computes it", what);
      }
    }
    double elements = 1;
    for (const Loop& loop : packed_loops(state_, step)) elements *= static_cast<double>(loop.count);
    if (elements > kLargestPack) return refuse("{} would hold {} elements", what, elements);
    return std::nullopt;
  }

  const State& state_;
  StageId id_;
  const Stage& stage_;
  const Nest& nest_;
  size_t block_;
};

}  // namespace

std::optional<Refusal> check_legal(const State& state) {
  for (const StageId id : state.order) {
    if (Fault fault = NestChecker(state, id).run()) return refuse("in {}, {}", state.stage(id).name, fault->reason);
  }
  return std::nullopt;
}

}  // namespace tilesmith
