#include <algorithm>
#include <map>

#include "passes/rewrite.h"
#include "passes/simplify.h"

namespace tilesmith {

Dataflow nest_concats(const Dataflow& flow) {
  struct Earlier {
    std::vector<TensorId> parts;
    TensorId whole;
  };
  std::map<std::pair<TensorId, int>, Earlier> latest;  // by first part and axis
  return rewritten(flow, [&](FlowBuilder& builder, TensorId, FlowTensor tensor) {
    auto* joined = std::get_if<flow::Joined>(&tensor.definition);
    if (joined == nullptr) return builder.add(std::move(tensor));
    Earlier& earlier = latest[{joined->parts.front(), joined->axis}];
    const auto [in_earlier, rest] = std::ranges::mismatch(earlier.parts, joined->parts);
    const bool extends = earlier.whole.valid() && in_earlier == earlier.parts.end();
    earlier.parts = joined->parts;
    if (extends) *joined->parts.erase(joined->parts.begin(), rest - 1) = earlier.whole;
    Array result = builder.add(std::move(tensor));
    earlier.whole = result.id;
    return result;
  });
}

}  // namespace tilesmith
