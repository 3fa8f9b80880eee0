#include <algorithm>
#include <optional>

#include "schedule/operand_rewrites.h"
#include "search/dag_rules.h"
#include "search/stage_profile.h"
#include "target/dot_products.h"

namespace tilesmith {
namespace {

std::optional<OperandRewrite> needed_rewrite(const State& state, StageId id, const Target& target) {
  const std::optional<NarrowOperands> operands = dot_operands(state, id);
  if (!operands || !StageProfile(state, id).suits_dot_products()) return std::nullopt;
  const DType shared = (*operands)[0].dtype();
  const DType panels = (*operands)[1].dtype();
  const DotProduct* direct = best_dot_product(target, shared, panels);
  const std::optional<DType> resigned = rewritten_type(shared, OperandRewrite::Resign);
  const DotProduct* indirect = resigned ? best_dot_product(target, *resigned, panels) : nullptr;
  if (indirect != nullptr && (direct == nullptr || indirect->steps > direct->steps)) return OperandRewrite::Resign;
  if (direct == nullptr) return std::nullopt;
  if (byte_size(shared) < byte_size(direct->first)) return OperandRewrite::Widen;
  return is_aligned(state, id) ? std::nullopt : std::optional(OperandRewrite::Align);
}

// Where the copy is all that reads a temporary, the stage that computes that can store the copy instead.
void merge_copy(Sketch& sketch, StageId copy) {
  const State& state = sketch.state();
  const TensorId source = state.stage(copy).loads().at(0)->access.tensor;
  if (state.dag.tensor(source).role != Role::Temporary) return;
  State trial = state;
  const step::Inline step{copy, source};
  const bool keeps_order = memory_order(state.dag.tensor(source).strides).back() ==
                           memory_order(state.dag.tensor(state.stage(copy).store.tensor).strides).back();
  if (keeps_order && !apply_step(trial, step)) sketch.apply(step);
}

}  // namespace

void prepare_dot_products(Sketch& sketch) {
  const State& state = sketch.state();
  for (const std::vector<StageId> order = state.order; const StageId id : order) {
    const std::optional<OperandRewrite> kind = needed_rewrite(state, id, sketch.target());
    if (!kind) continue;
    const step::Rewrite step = operand_step(id, *kind);
    if (std::ranges::count(operand_rewrites(state, id), step.algorithm) > 0 && sketch.apply(step)) {
      merge_copy(sketch, StageId(state.nests.size() - 1));
    }
  }
}

}  // namespace tilesmith
