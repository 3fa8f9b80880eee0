#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <map>
#include <tuple>
#include <utility>

#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

constexpr size_t kMostMembers = 8;  // their weights are in memory together while they are packed

// input * weights + bias, where the last dimension picks a row or a column of constant weights.
struct Projection {
  TensorId result;
  TensorId product;
  TensorId weights;
  TensorId bias;  // optional
  int weight_axis = 0;
};

// Equal for projections that differ only in their weights and the size of their last dimension.
using Likeness = std::tuple<TensorId, Indices, Dims, int, bool>;

std::optional<std::pair<Likeness, Projection>> as_projection(const Dataflow& flow, const Readers& readers,
                                                             TensorId id) {
  Projection found{id, id};
  if (const std::optional<Binary> sum = as_binary(flow[id]); sum && sum->op == Op::Add) {
    found.product = sum->left->access.tensor;
    found.bias = sum->right->access.tensor;
    const std::optional<Dims> bias = aligned_shape(flow, *sum->stage, *sum->right);
    if (!reads_in_place(flow, flow[id], *sum->left) || readers[found.product.index()].size() != 1 ||
        !is_fixed(flow, found.bias) || !bias || bias->empty() || bias->back() != flow[id].shape.back() ||
        bias->back() != flow[found.bias].size()) {
      return std::nullopt;
    }
  }
  const FlowTensor& product = flow[found.product];
  if (!is_contraction(product) || product.as<flow::Computed>()->stages.size() != 1) return std::nullopt;
  const Stage& stage = product.as<flow::Computed>()->stages.front();
  const auto factors = product_factors(stage);
  if (!factors) return std::nullopt;
  const auto [input, weights] = *factors;
  const int last = product.rank() - 1;
  found.weights = weights->access.tensor;
  if (last < 0 || std::ssize(stage.axes) != last + 2 || stage.epilogue || !is_fixed(flow, found.weights) ||
      flow[found.weights].rank() != 2 || !input->access.guards.empty() || !input->access.is_affine()) {
    return std::nullopt;
  }
  for (int d = 0; d <= last; ++d) {
    if (stage.store.indices[d].affine != Affine::variable(d)) return std::nullopt;
  }
  found.weight_axis = weights->access.indices[0].affine == Affine::variable(last) ? 0 : 1;
  for (const auto& [dimension, axis] :
       {std::pair(found.weight_axis, last), std::pair(1 - found.weight_axis, last + 1)}) {
    const Index& index = weights->access.indices[dimension];
    if (index.loaded || index.affine != Affine::variable(axis)) return std::nullopt;
    if (flow[found.weights].shape[dimension] != stage.axes[axis].size()) return std::nullopt;
  }
  Indices at;
  for (const Index& index : input->access.indices) {
    if (at.emplace_back(index.affine).coefficient(last) != 0) return std::nullopt;
  }
  Dims others = product.shape;
  others.back() = stage.axes.back().size();
  return std::pair(Likeness(input->access.tensor, at, others, found.weight_axis, found.bias.valid()), found);
}

struct Family {
  Likeness likeness;
  std::vector<Projection> members;
  TensorId input;  // in the new dataflow
  std::optional<Array> merged;
  int64_t taken = 0;
};

Array merge(FlowBuilder& builder, const Dataflow& flow, const Family& family) {
  std::vector<Array> weights;
  std::vector<Array> biases;
  std::vector<int> origins;
  for (const Projection& member : family.members) {
    weights.push_back(builder.add(flow[member.weights]));
    if (member.bias.valid())
      biases.push_back(builder.reshape(builder.add(flow[member.bias]), {flow[member.bias].size()}));
    origins = merged_origins(origins, merged_origins(flow[member.product].origins, flow[member.result].origins));
  }
  builder.set_origins(origins);
  const Projection& first = family.members.front();
  const Array all = builder.concat(weights, first.weight_axis);
  FlowTensor product =
      with_operands(flow[first.product], [&](TensorId id) { return id == first.weights ? all.id : family.input; });
  const int64_t width = all.shape[first.weight_axis].fixed();
  std::get<flow::Computed>(product.definition).stages.front().axes[product.rank() - 1].extent = width;
  product.shape.back() = width;
  product.origins = origins;
  const Dims input{floor_div(product.size(), width), all.shape[1 - first.weight_axis]};
  product.title = {"matmul", fmt::format("{}>{}", dims_text(input), width)};
  Array result = builder.add(std::move(product));
  if (biases.empty()) return result;
  return builder.map("bias", {result, builder.concat(biases, 0)}, [](const auto& e) { return e[0] + e[1]; });
}

}  // namespace

Dataflow merge_products(const Dataflow& flow) {
  const Readers readers = readers_of(flow);
  // Anything but a view would lose its place in the product's epilogue.
  const auto is_view = [&](TensorId id) { return id.valid() && view_source(flow[id]).valid(); };
  std::map<TensorId, std::list<Family>> families;  // by input
  std::map<TensorId, Family*> by_product;
  std::map<TensorId, Family*> by_result;
  for (size_t t = 0; t < readers.size(); ++t) {
    if (!std::ranges::all_of(readers[t], is_view)) continue;
    if (const auto found = as_projection(flow, readers, TensorId(t))) {
      std::list<Family>& known = families[std::get<TensorId>(found->first)];
      const auto alike = std::ranges::find(known, found->first, &Family::likeness);
      Family& family = alike != known.end() ? *alike : known.emplace_back(Family{found->first});
      if (family.members.size() == kMostMembers) continue;
      family.members.push_back(found->second);
      by_product[found->second.product] = by_result[TensorId(t)] = &family;
    }
  }

  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    if (by_product.contains(old)) by_product[old]->input = tensor.operands().front();
    Family* family = by_result.contains(old) ? by_result[old] : nullptr;
    if (family == nullptr || family->members.size() < 2) return builder.add(std::move(tensor));
    if (!family->merged) family->merged = merge(builder, flow, *family);
    builder.set_origins({});
    const int64_t start = std::exchange(family->taken, family->taken + tensor.shape.back().fixed());
    return builder.slice(*family->merged, tensor.rank() - 1, start, tensor.shape.back());
  });
}

}  // namespace tilesmith
