// A group with fewer filters than a vector has lanes leaves the rest idle. After this copy the lanes can lie along the
// groups, and the stores put each result back in its place:
//
//   X_across[h, w, c, g] = X[h, w, 4 g + c]
//   Y[h, w, 4 g + f] = sum(kh, kw, c) X_across[h + kh, w + kw, c, g] * W[g, f, c, kh, kw]
#include <algorithm>

#include "schedule/algorithms.h"
#include "schedule/apply.h"

namespace tilesmith {

std::optional<GroupedChannels> grouped_channels(const Stage& stage, const WeightedProduct& product) {
  const Access& input = product.input.as<Load>()->access;
  if (product.batch.size() != 1) return std::nullopt;
  const int group = product.batch[0];
  const auto moves = [](int axis) {
    return [axis](const Index& index) { return index.affine.coefficient(axis) != 0; };
  };
  if (std::ranges::count_if(input.indices, moves(group)) != 1) return std::nullopt;
  const auto index = std::ranges::find_if(input.indices, moves(group));
  std::vector<Affine::Term> others = index->affine.terms();
  std::erase_if(others, [&](const Affine::Term& term) {
    return term.variable == group || stage.axes[term.variable].size() == 1;
  });
  if (others.size() != 1) return std::nullopt;
  const int channel = others[0].variable;
  const auto tests_either = [&](const Guard& guard) {
    return guard.value.coefficient(group) != 0 || guard.value.coefficient(channel) != 0;
  };
  if (!stage.axes[channel].reduction || std::ranges::count_if(input.indices, moves(channel)) != 1 ||
      std::ranges::any_of(input.guards, tests_either)) {
    return std::nullopt;
  }
  return GroupedChannels{static_cast<size_t>(index - input.indices.begin()), group, channel};
}

Fault apply_across_groups(State& state, StageId id) {
  Stage stage = state.stage(id);
  const std::optional<WeightedProduct> product = weighted_product(state, id);
  const std::optional<GroupedChannels> grouped = product ? grouped_channels(stage, *product) : std::nullopt;
  if (!grouped) return refuse("{} is not a float32 convolution in groups of several channels", stage.name);
  const Load& read = *product->input.as<Load>();
  const Tensor source = state.dag.tensor(read.access.tensor);

  Stage copy{.name = source.name + "_across"};
  Load across{{.guards = read.access.guards}, read.fill};
  Dims shape;
  const auto add_dimension = [&](const std::string& name, const Size& size, const Affine& read_at) {
    shape.push_back(size);
    across.access.indices.emplace_back(read_at);
    return copy.store.indices.emplace_back(copy.add_axis(name, size)).affine;
  };
  std::vector<Index> from(source.shape.size());
  for (const size_t d : memory_order(source.strides)) {
    if (d == grouped->dimension) continue;
    from[d] = add_dimension(fmt::format("d{}", d), source.dims()[d], read.access.indices[d].affine);
  }
  std::vector<Affine> values(stage.axes.size());
  for (const int axis : {grouped->channel, grouped->group}) {
    values[axis] = add_dimension(stage.axes[axis].name, stage.axes[axis].size(), Affine::variable(axis));
  }
  from[grouped->dimension] = read.access.indices[grouped->dimension].affine.substitute(values);
  copy.body = state.dag.load(read.access.tensor, from);

  Dims room = shape;
  const int64_t line = kLineBytes / byte_size(source.dtype);
  if (2 * room.back().fixed() > line) room.back() = round_up(room.back(), line);
  across.access.tensor = copy.store.tensor =
      add_temporary(state, copy.name, source.dtype, shape, row_major_steps(room));
  state.insert_stage(std::move(copy), id);
  stage.body = Expr({source.dtype, std::move(across)}) * product->weights;
  state.dag.stages[id.index()] = std::move(stage);
  return std::nullopt;
}

}  // namespace tilesmith
