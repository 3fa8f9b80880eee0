// The layers that ONNX Runtime's optimiser fuses, in its domain com.microsoft.
#include "ops/families.h"

namespace tilesmith {
namespace {

void gelu(OpContext& op) { op.set_output(op.call("Gelu", {op.input(0)})); }

constexpr Operator kOperators[] = {
    {"com.microsoft.Gelu", 1, gelu},
};

}  // namespace

std::span<const Operator> fused_layer_operators() { return kOperators; }

}  // namespace tilesmith
