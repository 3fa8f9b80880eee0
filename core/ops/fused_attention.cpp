// ONNX Runtime's attention layers. Unlike ONNX's own, they hide padding by adding a finite number to its scores.
#include <cmath>
#include <optional>
#include <string_view>
#include <vector>

#include "ops/attention.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/products.h"
#include "ops/quantized_operands.h"

namespace tilesmith {
namespace {

using namespace formula;

// Each is batch x heads x sequence x size.
struct Heads {
  Array queries, keys, values;
};

// Positions among a node's inputs.
struct ScoreInputs {
  int mask = 0;
  std::optional<int> bias;
};

Array plus_bias(OpContext& op, const Array& x, const Array& bias) {
  require_shape(op, bias, {x.shape.back()}, "the bias");
  require_same_type({x, bias});
  return op.map("bias", {x, bias}, [](const Elements& e) { return e[0] + e[1]; });
}

// Whether the mask lets a query see a key. `at` is in the scores.
Expr is_visible(OpContext& op, const Array& mask, const Dims& scores, const Indices& at) {
  const Size& batch = scores[0];
  const Expr key = sequence_position(at[3]);
  if (mask.rank() == 1 && op.decide(equal(mask.shape[0], batch))) return less(key, mask.at({at[0]}));
  if (op.unify_shapes(mask.shape, {2 * batch})) {
    return both(less(key, mask.at({at[0]})), at_most(mask.gather({offset_index(at[0], batch)}), key));
  }
  const Expr zero = literal(mask.dtype, 0);
  if (op.unify_shapes(mask.shape, {batch, scores[3]})) return less(zero, mask.at({at[0], at[3]}));
  if (op.unify_shapes(mask.shape, {batch, scores[2], scores[3]})) return less(zero, mask.at({at[0], at[2], at[3]}));
  if (mask.rank() == 4 || mask.shape == Dims{3 * batch + 2}) unsupported("a mask of shape {}", dims_text(mask.shape));
  fail("a mask of shape {} does not fit scores of shape {}", dims_text(mask.shape), dims_text(scores));
}

Array masked(OpContext& op, const Array& scores, const Array& mask) {
  if (mask.dtype != DType::Int32) fail("the mask must hold int32, not {}", to_string(mask.dtype));
  // One value for all the keys hides none more than another.
  if (mask.rank() == 2 && mask.shape[1] == 1 && (mask.shape[0] == 1 || op.unify(mask.shape[0], scores.shape[0])))
    return scores;
  return op.compute("mask", scores.shape, [&](Stage&, const Indices& at) {
    const Expr score = scores.at(at);
    return score + select(is_visible(op, mask, scores.shape, at), like(score, 0),
                          like(score, op.real("mask_filter_value", -10000)));
  });
}

// `past` is the number of keys that come before the first query.
Array attended(OpContext& op, const Heads& heads, const ScoreInputs& inputs, const Size& past) {
  const auto& [q, k, v] = heads;
  require_same_type({q, k, v});
  require_shape(op, k, {q.shape[0], q.shape[1], k.shape[2], q.shape[3]}, "the keys");
  require_shape(op, v, {q.shape[0], q.shape[1], k.shape[2], v.shape[3]}, "the values");
  const double scale =
      op.real("scale", 0) != 0 ? op.real("scale") : 1 / std::sqrt(static_cast<double>(q.shape[3].fixed()));
  const Array product = matmul_product(op, q, op.transpose(k, {0, 1, 3, 2}));
  Array scores = op.map("scale", {product}, [&](const Elements& e) { return e[0] * scale; });
  if (inputs.bias && op.has_input(*inputs.bias)) {
    require_broadcast(op, op.float_input(*inputs.bias), scores.shape, "attention_bias");
    scores = op.apply(Op::Add, {scores, op.input(*inputs.bias)});
  }
  if (op.has_input(inputs.mask)) scores = masked(op, scores, op.input(inputs.mask));
  if (op.flag("unidirectional") && q.shape[2].high() > 1) {
    // A lone query sees every key.
    const Size first = select(less(1, q.shape[2]), past, k.shape[2] - q.shape[2]);
    scores = op.compute("causal", scores.shape, [&](Stage&, const Indices& at) {
      const Expr score = scores.at(at);
      return select(at_most(sequence_position(at[3]), sequence_position(at[2], first)), score, like(score, -kInfinity));
    });
  }
  return joined_heads(op, matmul_product(op, op.call("Softmax", {scores}), v));
}

// What Attention and QAttention do with their projection. Past and present hold the keys, and then the values.
void attend_to_self(OpContext& op, const Array& projected, const ScoreInputs& inputs, int past_position) {
  for (const std::string_view flag : {"do_rotary", "past_present_share_buffer"}) {
    if (op.flag(flag)) unsupported("{} = 1", flag);
  }
  const int64_t width = projected.shape[2].fixed();
  const std::vector<int64_t> sizes = op.integers("qkv_hidden_sizes", std::vector<int64_t>(3, width / 3));
  if (sizes.size() != 3 || sizes[0] != sizes[1] || sizes[0] < 1 || sizes[0] > width / 2 ||
      sizes[2] != width - 2 * sizes[0]) {
    fail("weights with {} columns do not make queries, keys and values", width);
  }
  const auto part = [&](int which) {
    return separate_heads(op, op.slice(projected, 2, which * sizes[0], sizes[which]), op.integer("num_heads"));
  };
  Heads heads{part(0), part(1), part(2)};
  if (op.has_input(past_position)) {
    const Array& past = op.float_input(past_position);
    require_rank(past, 5, 5, "past");
    require_shape(op, past, {2, heads.keys.shape[0], heads.keys.shape[1], past.shape[3], heads.keys.shape[3]}, "past");
    const Dims shape(past.shape.begin() + 1, past.shape.end());
    heads.keys = op.concat({op.reshape(op.slice(past, 0, 0, 1), shape), heads.keys}, 2);
    heads.values = op.concat({op.reshape(op.slice(past, 0, 1, 1), shape), heads.values}, 2);
  }
  op.set_output(attended(op, heads, inputs, heads.keys.shape[2] - heads.queries.shape[2]));
  if (!op.wants_output(1)) return;
  Dims present = heads.keys.shape;
  present.insert(present.begin(), 2);
  op.set_output(1, op.reshape(op.concat({heads.keys, heads.values}, 0), present));
}

void attention(OpContext& op) {
  require_rank(op.float_input(0), 3, 3, "the input");
  require_rank(op.float_input(1), 2, 2, "the weights");
  const Array product = matmul_product(op, op.input(0), op.input(1));
  attend_to_self(op, op.has_input(2) ? plus_bias(op, product, op.input(2)) : product, {3, 5}, 4);
}

void quantized_attention(OpContext& op) {
  require_rank(op.input(0), 3, 3, "the input");
  require_rank(op.input(1), 2, 2, "the weights");
  const QuantizedArray x = quantized_input(op, {0, 3, 6}, Granularity::Tensor);
  const QuantizedArray weights = quantized_input(op, {1, 4, 7}, Granularity::Column);
  const Array sums = integer_product(op, x, weights);
  const Array product = rescaled(op, sums, product_scale(op, x, weights));
  attend_to_self(op, plus_bias(op, product, op.input(2)), {5, std::nullopt}, 8);
}

// Queries, keys and values as batch x sequence x all the heads, but keys and values from a cache as they are there.
std::vector<Array> unpacked_inputs(OpContext& op) {
  std::vector<Array> parts;
  for (int position = 0; position < 3 && parts.size() < 3; ++position) {
    const Array& x = op.float_input(position);
    if (x.rank() != 5) {
      require_rank(x, 3, position == 0 ? 3 : 4, fmt::format("input {}", position + 1));
      parts.push_back(x);
      continue;
    }
    if (position == 2 || op.has_input(position + 1) || op.has_input(2))
      fail("packed inputs leave no place for the rest");
    require_shape(op, x, {x.shape[0], x.shape[1], op.integer("num_heads"), 3 - position, x.shape[4]}, "a packed input");
    for (int64_t i = 0; i < 3 - position; ++i) {
      parts.push_back(op.reshape(op.slice(x, 3, i, 1), {x.shape[0], x.shape[1], x.shape[2] * x.shape[4]}));
    }
  }
  return parts;
}

void multi_head_attention(OpContext& op) {
  enum Input { kBias = 3, kMask, kScoreBias, kPastKey, kPastValue, kPastLength, kIndirection };
  if (op.has_input(kPastLength) || op.has_input(kIndirection)) unsupported("a cache that past and present share");
  if (op.has_input(kPastKey) != op.has_input(kPastValue)) fail("past_key and past_value must be given together");
  std::vector<Array> parts = unpacked_inputs(op);
  const int64_t count = op.integer("num_heads");
  const auto width = [&](const Array& x) { return x.rank() == 4 ? x.shape[1] * x.shape[3] : x.shape[2]; };
  if (op.has_input(kBias))
    require_shape(op, op.input(kBias), {width(parts[0]) + width(parts[1]) + width(parts[2])}, "the bias");
  for (Size start; Array & x : parts) {
    // A cache has had its bias.
    if (x.rank() == 3) {
      x = separate_heads(op, op.has_input(kBias) ? plus_bias(op, x, op.slice(op.input(kBias), 0, start, width(x))) : x,
                         count);
    }
    start += width(x);
  }
  Heads heads{parts[0], parts[1], parts[2]};
  if (op.has_input(kPastKey)) {
    require_rank(op.float_input(kPastKey), 4, 4, "past_key");
    require_rank(op.float_input(kPastValue), 4, 4, "past_value");
    heads.keys = op.concat({op.input(kPastKey), heads.keys}, 2);
    heads.values = op.concat({op.input(kPastValue), heads.values}, 2);
  }
  op.set_output(attended(op, heads, {kMask, kScoreBias}, heads.keys.shape[2] - parts[1].shape[2]));
  op.set_output(1, heads.keys);
  op.set_output(2, heads.values);
}

constexpr Operator kOperators[] = {
    {"com.microsoft.Attention", 1, attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale "
     "unidirectional",
     "No rotation, shared cache, or mask of rank 4"},
    {"com.microsoft.QAttention", 1, quantized_attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
     "No rotation, shared cache, or mask of rank 4"},
    {"com.microsoft.MultiHeadAttention", 1, multi_head_attention, "mask_filter_value num_heads scale unidirectional",
     "No shared cache, and no output qk"},
};

}  // namespace

std::span<const Operator> fused_attention_operators() { return kOperators; }

}  // namespace tilesmith
