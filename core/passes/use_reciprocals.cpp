#include <optional>
#include <vector>

#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/sensitivity.h"
#include "passes/simplify.h"

namespace tilesmith {
namespace {

constexpr int64_t kLeastReuse = 8;

}  // namespace

Dataflow use_reciprocals(const Dataflow& flow) {
  const ValueFacts facts(flow);
  const std::vector<Stake> stakes = last_bit_stakes(flow, facts);
  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    const std::optional<Binary> binary = as_binary(tensor);
    // The reciprocal of a divisor near either end of the range is infinite, or subnormal.
    if (!binary || binary->op != Op::Div || tensor.dtype != DType::Float32 || stakes[old.index()] != Stake::None ||
        !facts[as_binary(flow[old]).value().right->access.tensor].moderate) {
      return builder.add(std::move(tensor));
    }
    const Array divisor = builder.array(binary->right->access.tensor);
    if (typical_count(builder.definition(divisor)) * kLeastReuse > typical_count(tensor) ||
        !binary->right->access.guards.empty()) {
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
