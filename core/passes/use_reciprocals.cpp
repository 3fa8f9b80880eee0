#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"

namespace tilesmith {
namespace {

constexpr int64_t kLeastReuse = 8;

bool has_jump(const Expr& expr) {
  bool found = false;
  visit(expr, [&](const Expr& part) {
    const auto* apply = part.as<Apply>();
    if (apply == nullptr || apply->operands.back().dtype() != DType::Float32) return;
    const Op op = apply->op;
    found = found || part.dtype() != DType::Float32 || op == Op::Floor || op == Op::Ceil || op == Op::Round ||
            op == Op::Rem;
  });
  return found;
}

// The tensors whose last bit can change a result by much: floor(6 / 3) is 2, but 6 * (1 / 3) need not reach 2.
// A sum of products has no exact last bit to keep.
std::vector<bool> needing_exactness(const Dataflow& flow) {
  std::vector<bool> exact(flow.tensors.size());
  for (size_t t = exact.size(); t-- > 0;) {
    const FlowTensor& tensor = flow.tensors[t];
    bool passes_on = exact[t] && !is_contraction(tensor);
    if (const auto* computed = tensor.as<flow::Computed>()) {
      for (const Stage& stage : computed->stages)
        passes_on = passes_on || has_jump(stage.body) || has_jump(stage.epilogue);
    }
    if (!passes_on) continue;
    for (const TensorId operand : tensor.operands()) exact[operand.index()] = true;
  }
  return exact;
}

}  // namespace

Dataflow use_reciprocals(const Dataflow& flow) {
  const std::vector<bool> exact = needing_exactness(flow);
  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    const std::optional<Binary> binary = as_binary(tensor);
    if (!binary || binary->op != Op::Div || tensor.dtype != DType::Float32 || exact[old.index()]) {
      return builder.add(std::move(tensor));
    }
    const Array divisor = builder.array(binary->right->access.tensor);
    if (divisor.size() * kLeastReuse > tensor.size() || !binary->right->access.guards.empty()) {
      return builder.add(std::move(tensor));
    }
    Load factor = *binary->right;
    factor.access.tensor =
        builder.map(tensor.name, {divisor}, [](const auto& e) { return literal(DType::Float32, 1.0) / e[0]; }).id;
    Expr& body = std::get<flow::Computed>(tensor.definition).stages.front().body;
    body = body.as<Apply>()->operands[0] * Expr({DType::Float32, std::move(factor)});
    return builder.add(std::move(tensor));
  });
}

}  // namespace tilesmith
