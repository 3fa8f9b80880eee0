#include <algorithm>
#include <map>

#include "passes/rewrite.h"
#include "passes/simplify.h"

namespace tilesmith {
namespace {

// Where a tensor starts in its source, if it is a plain slice along `axis`, with a fixed start and length.
std::optional<int64_t> slice_start(const Dataflow& flow, const FlowTensor& tensor, int axis) {
  const auto* view = tensor.as<flow::Indexed>();
  if (view == nullptr || flow[view->source].rank() != tensor.rank()) return std::nullopt;
  if (!view->starts.empty() || !tensor.shape[axis].is_fixed()) return std::nullopt;
  for (int d = 0; d < tensor.rank(); ++d) {
    const Affine step = tensor.shape[d] == 1 ? Affine() : Affine::variable(d);
    if (!(view->indices[d] - step).is_constant()) return std::nullopt;
    if (d != axis && tensor.shape[d] != flow[view->source].shape[d]) return std::nullopt;
  }
  return view->indices[axis].constant();
}

void rejoin_slices(FlowBuilder& builder, flow::Joined& joined) {
  const Dataflow& flow = builder.flow();
  const int axis = joined.axis;
  std::vector<TensorId> parts;
  for (const TensorId part : joined.parts) {
    const std::optional<int64_t> start = parts.empty() ? std::nullopt : slice_start(flow, flow[parts.back()], axis);
    const int64_t length = start ? flow[parts.back()].shape[axis].fixed() : 0;
    if (start && view_source(flow[part]) == view_source(flow[parts.back()]) &&
        slice_start(flow, flow[part], axis) == *start + length) {
      parts.back() =
          builder.slice(builder.array(view_source(flow[part])), axis, *start, length + flow[part].shape[axis]).id;
    } else {
      parts.push_back(part);
    }
  }
  joined.parts = std::move(parts);
}

}  // namespace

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
    rejoin_slices(builder, *joined);
    Array result = builder.add(std::move(tensor));
    earlier.whole = result.id;
    return result;
  });
}

}  // namespace tilesmith
