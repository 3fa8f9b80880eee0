// A convolution with fewer filters than a vector has lanes leaves the rest idle. After a copy of its input in another
// layout, the lanes can lie along the groups, or along a row. The stores put each result back in its place:
//
//   X_across[h, w, c, g] = X[h, w, 4 g + c]
//   Y[h, w, 4 g + f] = sum(kh, kw, c) X_across[h + kh, w + kw, c, g] * W[g, f, c, kh, kw]
//
//   X_planar[h, c, w] = X[h, w, c]
//   Y[h, w, f] = sum(kh, kw, c) X_planar[h + kh, c, w + kw] * W[f, c, kh, kw]
#include <algorithm>

#include "schedule/algorithms.h"
#include "schedule/apply.h"

namespace tilesmith {
namespace {

// A copy of a product's input, built from its outermost dimension to its innermost.
class InputCopy {
 public:
  InputCopy(State& state, const WeightedProduct& product, const std::string& suffix)
      : state_(state),
        weights_(product.weights),
        read_(*product.input.as<Load>()),
        source_(state.dag.tensor(read_.access.tensor)),
        copy_{.name = source_.name + suffix},
        from_(source_.shape.size()) {}

  // Returns the copy's new axis. The product reads it at `read_at`.
  Affine add_dimension(const std::string& name, const Size& size, const Affine& read_at) {
    shape_.push_back(size);
    read_at_.emplace_back(read_at);
    return copy_.store.indices.emplace_back(copy_.add_axis(name, size)).affine;
  }
  void keep(size_t d) {
    from_[d] = add_dimension(fmt::format("d{}", d), source_.dims()[d], read_.access.indices[d].affine);
  }
  void keep_all_but(size_t left_out) {
    for (const size_t d : memory_order(source_.strides)) {
      if (d != left_out) keep(d);
    }
  }
  // For a dimension that is not kept: the copy's axes take the places of the product's.
  void rearrange(size_t d, const std::vector<Affine>& values) {
    from_[d] = read_.access.indices[d].affine.substitute(values);
  }

  void put_before(StageId id) && {
    copy_.body = state_.dag.load(read_.access.tensor, from_);
    Dims room = shape_;
    const int64_t line = kLineBytes / byte_size(source_.dtype);
    if (2 * room.back().high() > line) room.back() = round_up(room.back(), line);
    const TensorId tensor = copy_.store.tensor =
        add_temporary(state_, copy_.name, source_.dtype, shape_, row_major_steps(room));
    state_.insert_stage(std::move(copy_), id);
    const Load copied{{tensor, read_at_, read_.access.guards}, read_.fill};
    state_.dag.stages[id.index()].body = Expr({source_.dtype, copied}) * weights_;
  }

 private:
  State& state_;
  Expr weights_;
  Load read_;
  Tensor source_;
  Stage copy_;
  Dims shape_;
  std::vector<Index> from_, read_at_;
};

}  // namespace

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
  const Stage& stage = state.stage(id);
  const std::optional<WeightedProduct> product = weighted_product(state, id);
  const std::optional<GroupedChannels> grouped = product ? grouped_channels(stage, *product) : std::nullopt;
  if (!grouped) return refuse("{} is not a float32 convolution in groups of several channels", stage.name);
  InputCopy copy(state, *product, "_across");
  copy.keep_all_but(grouped->dimension);
  std::vector<Affine> values(stage.axes.size());
  for (const int axis : {grouped->channel, grouped->group}) {
    values[axis] = copy.add_dimension(stage.axes[axis].name, stage.axes[axis].size(), Affine::variable(axis));
  }
  copy.rearrange(grouped->dimension, values);
  std::move(copy).put_before(id);
  return std::nullopt;
}

std::optional<size_t> planar_dimension(const State& state, const WeightedProduct& product) {
  const Access& input = product.input.as<Load>()->access;
  const int row = product.rows.back();
  const auto moves = [&](const Index& index) { return index.affine.coefficient(row) != 0; };
  if (std::ranges::count_if(input.indices, moves) != 1) return std::nullopt;
  const auto d = static_cast<size_t>(std::ranges::find_if(input.indices, moves) - input.indices.begin());
  const bool gains = input.indices[d].affine.coefficient(row) == 1 && state.dag.tensor(input.tensor).steps()[d] != 1;
  return gains ? std::optional(d) : std::nullopt;
}

Fault apply_planar(State& state, StageId id) {
  const std::optional<WeightedProduct> product = weighted_product(state, id);
  const std::optional<size_t> row = product ? planar_dimension(state, *product) : std::nullopt;
  if (!row) {
    return refuse("{} is not a float32 product with constant weights and a stride of 1, whose positions lie apart",
                  state.stage(id).name);
  }
  InputCopy copy(state, *product, "_planar");
  copy.keep_all_but(*row);
  copy.keep(*row);
  std::move(copy).put_before(id);
  return std::nullopt;
}

}  // namespace tilesmith
