// The layers of language models beside Attention: gated activations, experts, and two that carry a state.
#include <cmath>

#include "ops/borders.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/index_range.h"
#include "ops/operands.h"
#include "ops/size_needs.h"

namespace tilesmith {
namespace {

using namespace formula;

void gated(OpContext& op, std::string_view activation, const Attributes& attributes) {
  require_same_type({op.float_input(0), op.input(1)});
  require_shape(op, op.input(1), op.input(0).shape, "the second input");
  op.set_output(op.apply(Op::Mul, {op.call(activation, {op.input(0)}, attributes), op.input(1)}));
}

void swiglu(OpContext& op) { gated(op, "Swish", {{"alpha", op.real("alpha", 1)}}); }

void geglu(OpContext& op) { gated(op, "Gelu", {{"approximate", op.choice("approximate", {"none", "tanh"})}}); }

void grouped_matmul(OpContext& op) {
  const Array& x = op.float_input(0);
  const Array& groups = index_input(op, 2);
  require_same_type({x, op.input(1)});
  require_rank(x, 2, 2, "the input");
  require_rank(op.input(1), 3, 3, "the weights");
  require_rank(groups, 2, 2, "group_indices");
  const Array weights = op.flag("transB") ? op.transpose(op.input(1), {0, 2, 1}) : op.input(1);
  require_equal(op, weights.shape[1], x.shape[1], "{} and {} cannot be multiplied", dims_text(x.shape),
                dims_text(op.input(1).shape));
  require_shape(op, groups, {x.shape[0], groups.shape[1]}, "group_indices");
  require_positions(op, groups, weights.shape[0]);
  const auto group = [&](const Indices& at) { return Index(0, cast(DType::Int64, groups.at({at[0], at[1]}))); };
  const Dims shape = {x.shape[0], groups.shape[1], weights.shape[2]};
  const Array product = op.compute("matmul", shape, [&](Stage& stage, const Indices& at) {
    const Affine k = stage.add_reduction("k", x.shape[1]);
    stage.reducer = Op::Add;
    return x.at({at[0], k}) * weights.gather({group(at), k, at[2]});
  });
  op.titled(product, {"grouped matmul", fmt::format("{} of {}>{}", shape[1], dims_text(x.shape), shape[2])});
  if (!op.has_input(3)) return op.set_output(product);
  const Array& bias = op.input(3);
  require_same_type({x, bias});
  require_shape(op, bias, {weights.shape[0], weights.shape[2]}, "the bias");
  op.set_output(op.compute(
      "bias", shape, [&](Stage&, const Indices& at) { return product.at(at) + bias.gather({group(at), at[2]}); }));
}

// A state that the node does not give is zeros.
Array state_input(OpContext& op, int position, const Dims& shape) {
  if (!op.has_input(position)) return op.expand(op.scalar(op.input(0).dtype, 0), shape);
  require_same_type({op.input(0), op.input(position)});
  require_shape(op, op.input(position), shape, "past_state");
  return op.input(position);
}

void causal_convolution(OpContext& op) {
  const Array& x = op.float_input(0);
  const Array& weights = op.float_input(1);
  require_rank(x, 3, 3, "the input");
  require_rank(weights, 3, 3, "the weights");
  require_shape(op, weights, {x.shape[1], 1, weights.shape[2]}, "the weights");
  const int64_t dilation = op.integer("dilation", 1);
  if (dilation < 1 || weights.shape[2] == 0) fail("the dilation and the kernel's size must be positive");
  const bool activated = op.choice("activation", {"none", "silu", "swish"}) != "none";
  const int64_t history = element_count({weights.shape[2].fixed() - 1, dilation});
  const Array samples = op.concat({state_input(op, 3, {x.shape[0], x.shape[1], history}), x}, 2);
  op.set_output(1, op.slice(samples, 2, x.shape[2], history));
  if (x.size() == 0) return op.set_output(x);
  const Array y = op.call("Conv", {samples, weights, op.has_input(2) ? std::optional(op.input(2)) : std::nullopt},
                          {{"group", weights.shape[0].fixed()}, {"dilations", Shape{history == 0 ? 1 : dilation}}});
  op.set_output(activated ? op.call("Swish", {y}) : y);
}

// Several query heads, or else several value heads, share a key head. They get an axis of their own, so every tensor
// of a step is batch x key heads x heads in the group x rows x columns, and sharing is broadcasting.
class LinearAttention {
 public:
  explicit LinearAttention(OpContext& op) : op_(op), heads_(op.integer("kv_num_heads")) {
    for (const int position : {kQuery, kKey, kValue}) require_rank(op.float_input(position), 3, 3, "an input");
    const int64_t queries = op.integer("q_num_heads");
    const int64_t asked = op.integer("v_num_heads", 0);
    const int64_t values = asked == 0 ? heads_ : asked;
    if (heads_ < 1 || queries < 1 || values < 1 || queries % heads_ != 0 || values % heads_ != 0 ||
        (asked != 0 && queries != heads_)) {
      fail("{} query heads and {} value heads cannot share {} key heads", queries, values, heads_);
    }
    query_group_ = queries / heads_;
    value_group_ = values / heads_;
    key_size_ = op.input(kKey).shape[2].fixed() / heads_;
    value_size_ = op.input(kValue).shape[2].fixed() / values;
    if (key_size_ < 1 || value_size_ < 1) fail("the keys or values do not fill their heads");
    batch_ = op.input(kQuery).shape[0];
    length_ = op.input(kQuery).shape[1];
    steps_ = length_.high();
    if (steps_ > kMaxSteps) unsupported("{} tokens, where the limit is {}", steps_, kMaxSteps);
  }

  void lower() {
    const Array queries = tokens(kQuery, {heads_, query_group_, 1, key_size_}, "the queries");
    const Array keys = tokens(kKey, {heads_, 1, 1, key_size_}, "the keys");
    const Array values = tokens(kValue, {heads_, value_group_, 1, value_size_}, "the values");
    const std::string rule = op_.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    const std::optional<Array> decays = decay_factors(rule);
    const std::optional<Array> rates = update_rates(rule);

    const Dims state_shape = {batch_, heads_ * value_group_, key_size_, value_size_};
    const Dims snapshot = {batch_, 1, state_shape[1], key_size_, value_size_};
    const int64_t width = heads_ * query_group_ * value_group_ * value_size_;
    Array state =
        op_.reshape(state_input(op_, kPast, state_shape), {batch_, heads_, value_group_, key_size_, value_size_});
    // The empty first parts give the results their shapes when there are no tokens.
    std::vector<Array> outputs = {op_.expand(op_.scalar(state.dtype, 0), {batch_, 0, width})};
    std::vector<Array> states = {op_.slice(op_.reshape(state, snapshot), 1, 0, 0)};
    for (int64_t t = 0; t < steps_; ++t) {
      const Array key = token(keys, t);
      Array update = token(values, t);
      if (decays) state = op_.apply(Op::Mul, {state, token(*decays, t)});
      if (rates) {
        update = op_.map("delta", {token(*rates, t), update, op_.call("MatMul", {key, state})},
                         [](const Elements& e) { return e[0] * (e[1] - e[2]); });
      }
      state = op_.map("state", {state, op_.transpose(key, {0, 1, 2, 4, 3}), update},
                      [](const Elements& e) { return e[0] + e[1] * e[2]; });
      outputs.push_back(op_.reshape(op_.call("MatMul", {token(queries, t), state}), {batch_, 1, width}));
      if (op_.wants_output(2)) states.push_back(op_.reshape(state, snapshot));
    }
    const double scale = op_.real("scale", 0) != 0 ? op_.real("scale") : 1 / std::sqrt(static_cast<double>(key_size_));
    const auto joined = [&](const std::vector<Array>& parts) { return op_.slice(op_.concat(parts, 1), 1, 0, length_); };
    op_.set_output(op_.map("scale", {joined(outputs)}, [&](const Elements& e) { return e[0] * scale; }));
    op_.set_output(1, op_.reshape(state, state_shape));
    if (op_.wants_output(2)) op_.set_output(2, joined(states));
  }

 private:
  enum Input { kQuery, kKey, kValue, kPast, kDecay, kRate };
  static constexpr int64_t kMaxSteps = 8192;  // each adds a few calls to the program

  // batch x steps x `each`. Tokens past a length that varies are zeros, which leave the state as it is.
  Array tokens(int position, Dims each, std::string_view what) const {
    require_same_type({op_.input(kQuery), op_.input(position)});
    require_shape(op_, op_.input(position), {batch_, length_, count_of(each)}, what);
    each.insert(each.begin(), {batch_, steps_});
    return op_.reshape(lengthened(op_, op_.input(position), 1, steps_), each);
  }

  Array token(const Array& x, int64_t t) const {
    Dims shape = x.shape;
    shape.erase(shape.begin() + 1);
    return op_.reshape(op_.slice(x, 1, t, 1), shape);
  }

  // The size of an optional input's last dimension.
  std::optional<int64_t> width_of(int position, bool needed, std::string_view name) const {
    if (op_.has_input(position) != needed) fail("its update_rule {} {}", needed ? "needs" : "takes no", name);
    if (!needed) return std::nullopt;
    require_rank(op_.input(position), 3, 3, name);
    return op_.input(position).shape[2].fixed();
  }

  std::optional<Array> decay_factors(std::string_view rule) const {
    const std::optional<int64_t> width = width_of(kDecay, rule.starts_with("gated"), "decay");
    if (!width) return std::nullopt;
    const int64_t rows = *width == heads_ * value_group_ ? 1 : key_size_;
    return op_.apply(Op::Exp, {tokens(kDecay, {heads_, value_group_, rows, 1}, "decay")});
  }

  std::optional<Array> update_rates(std::string_view rule) const {
    const std::optional<int64_t> width = width_of(kRate, rule.ends_with("delta"), "beta");
    if (!width) return std::nullopt;
    return tokens(kRate, *width == 1 ? Dims{1, 1, 1, 1} : Dims{heads_, value_group_, 1, 1}, "beta");
  }

  OpContext& op_;
  int64_t heads_;
  int64_t query_group_ = 1;
  int64_t value_group_ = 1;
  int64_t key_size_ = 0;
  int64_t value_size_ = 0;
  Size batch_;
  Size length_;
  int64_t steps_ = 0;
};

constexpr Operator kOperators[] = {
    {"SwiGLU", 28, swiglu, "alpha"},
    {"GeGLU", 29, geglu, "approximate"},
    {"GroupedMatMul", 29, grouped_matmul, "transB"},
    {"CausalConvWithState", 27, causal_convolution, "activation dilation"},
    {"LinearAttention", 27, [](OpContext& op) { LinearAttention(op).lower(); },
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
     "at most 8,192 tokens, taken one at a time; a length that varies takes as long as its longest"},
};

}  // namespace

std::span<const Operator> language_layer_operators() { return kOperators; }

}  // namespace tilesmith
