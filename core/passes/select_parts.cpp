#include <algorithm>
#include <vector>

#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"

namespace tilesmith {
namespace {

constexpr size_t kMostParts = 2;  // each element loads them all

bool would_copy_equal_parts(const Dataflow& flow, const FlowTensor& tensor) {
  const auto* joined = tensor.as<flow::Joined>();
  if (joined == nullptr || joined->axis != tensor.rank() - 1 || joined->parts.size() > kMostParts) return false;
  const Dims& shape = flow[joined->parts.front()].shape;
  const auto has_shape = [&](TensorId part) { return flow[part].shape == shape; };
  const auto is_copied = [&](TensorId part) {
    return flow[part].as<flow::Indexed>() != nullptr || std::ranges::count(joined->parts, part) > 1;
  };
  return shape.back().is_fixed() && tensor.rank() < kMaxRank && !is_storage(tensor.dtype) &&
         std::ranges::all_of(joined->parts, has_shape) && std::ranges::any_of(joined->parts, is_copied);
}

// With a dimension before the last that counts the parts.
Array chosen(FlowBuilder& builder, const std::vector<TensorId>& parts) {
  Dims shape = builder.flow()[parts.front()].shape;
  shape.insert(shape.end() - 1, std::ssize(parts));
  return builder.compute("concat", shape, [&](Stage&, Indices at) {
    const Expr position = axis_value(at.end()[-2]);
    at.erase(at.end() - 2);
    Expr value = builder.array(parts.back()).at(at);
    for (int64_t i = std::ssize(parts) - 1; i-- > 0;) {
      value = select(compute(Op::Equal, {position, axis_value(i)}), builder.array(parts[i]).at(at), value);
    }
    return value;
  });
}

}  // namespace

Dataflow select_parts(const Dataflow& flow) {
  if (!varies(flow)) return flow;
  const Readers readers = readers_of(flow);
  const auto is_elementwise = [&](TensorId id) { return id.valid() && elementwise_stage(flow[id]) != nullptr; };
  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    if (!would_copy_equal_parts(builder.flow(), tensor) || !std::ranges::all_of(readers[old.index()], is_elementwise)) {
      return builder.add(std::move(tensor));
    }
    return builder.reshape(chosen(builder, tensor.as<flow::Joined>()->parts), tensor.shape);
  });
}

}  // namespace tilesmith
