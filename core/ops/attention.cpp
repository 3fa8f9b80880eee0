// Attention and RotaryEmbedding.
#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/index_range.h"
#include "ops/operands.h"
#include "ops/rotary.h"
#include "ops/size_needs.h"

namespace tilesmith {
namespace {

using namespace formula;

// As batch x heads x sequence x size. An input of rank 3 has its heads side by side in the last dimension.
Array split_heads(OpContext& op, int position, std::string_view heads_attribute) {
  const Array& x = op.float_input(position);
  require_rank(x, 3, 4, fmt::format("input {}", position + 1));
  return x.rank() == 4 ? x : separate_heads(op, x, op.integer(heads_attribute));
}

// Back to the rank of the node's first input.
Array join_heads(OpContext& op, const Array& y) { return op.input(0).rank() == 4 ? y : joined_heads(op, y); }

enum AttentionInput { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kValidKeys };

Array with_past(OpContext& op, int position, int past_position) {
  const Array x = split_heads(op, position, "kv_num_heads");
  return op.has_input(past_position) ? op.concat({op.float_input(past_position), x}, 2) : x;
}

Array grouped(OpContext& op, const Array& x, int64_t groups) {
  return op.reshape(x, {x.shape[0], groups, floor_div(x.shape[1], groups), x.shape[2], x.shape[3]});
}

// A mask that is shorter than the keys hides the rest of them. Before opset 24, one of width 1 is broadcast instead.
Array add_mask(OpContext& op, const Array& scores) {
  Array mask = op.input(kMask);
  require_rank(mask, 0, 4, "attn_mask");
  const Size& keys = scores.shape.back();
  if (mask.rank() == 0 || (op.opset() < 24 && mask.shape.back() != keys && op.decide(equal(mask.shape.back(), 1)))) {
    Dims one_wide = mask.shape;
    if (mask.rank() > 0) one_wide.back() = 1;
    mask = op.expand(op.reshape(mask, one_wide), {keys});
  }
  Dims covered = ungrouped(scores.shape);
  covered.back() = mask.shape.back();
  if (covered.back() != 1) {
    require_at_most(op, covered.back(), keys, "an attn_mask of shape {} is wider than the {} keys",
                    dims_text(mask.shape), keys);
  }
  require_broadcast(op, mask, covered, "attn_mask");
  return op.compute("mask", scores.shape, [&](Stage& stage, const Indices& at) {
    const Indices entry = ungrouped_entry(mask, scores, at);
    const Expr score = scores.at(at);
    const Expr element = mask.padded(stage, entry, is_float(mask.dtype) ? -kInfinity : 0);
    if (mask.dtype == DType::Bool) return select(element, score, like(score, -kInfinity));
    return score + cast(scores.dtype, element);
  });
}

Size past_length(const OpContext& op) { return op.has_input(kPastKey) ? op.input(kPastKey).shape[2] : 0; }

// Hides keys that are padding, or that come after their query.
Array hide_by_position(OpContext& op, const Array& scores) {
  const bool padded = op.has_input(kValidKeys);
  if (padded) require_shape(op, index_input(op, kValidKeys), {scores.shape[0]}, "nonpad_kv_seqlen");
  return op.compute("causal", scores.shape, [&](Stage&, const Indices& at) {
    Expr end = sequence_position(at[3] + 1, past_length(op));
    if (padded) {
      end = cast(DType::Int32, op.input(kValidKeys).at({at[0]}));
      if (op.flag("is_causal")) end = end + sequence_position(at[3] + 1, -scores.shape[3]);
    }
    return select(less(sequence_position(at[4]), end), scores.at(at), literal(scores.dtype, -kInfinity));
  });
}

// How many keys a query sees on one side of its own position. Nothing if that is all of them.
std::optional<int64_t> window_size(const OpContext& op, std::string_view attribute, const Array& scores) {
  const int64_t size = op.integer(attribute, -1);
  if (size < -1) fail("{} cannot be {}", attribute, size);
  return size == -1 || size >= (scores.shape[3] + scores.shape[4]).high() ? std::nullopt : std::optional(size);
}

Array hide_outside_window(OpContext& op, const Array& scores, std::optional<int64_t> left,
                          std::optional<int64_t> right) {
  return op.compute("window", scores.shape, [&](Stage&, const Indices& at) {
    // With padding, the queries are the last of the valid positions.
    const Expr query = op.has_input(kValidKeys) ? cast(DType::Int32, op.input(kValidKeys).at({at[0]})) +
                                                      sequence_position(at[3], -scores.shape[3])
                                                : sequence_position(at[3], past_length(op));
    Expr score = scores.at(at);
    if (left) score = select(at_most(query, sequence_position(at[4] + *left)), score, like(score, -kInfinity));
    if (right) score = select(at_most(sequence_position(at[4] - *right), query), score, like(score, -kInfinity));
    return score;
  });
}

// A query that may see no key gives zeros, where Softmax would give NaN.
Array masked_softmax(OpContext& op, const Array& scores) {
  const Array largest = op.reduce("max", scores, {4}, Op::Max, {}, [](const Expr& e) {
    return maximum(e, like(e, e.dtype() == DType::Float32 ? std::numeric_limits<float>::lowest()
                                                          : std::numeric_limits<double>::lowest()));
  });
  const Array powers = op.map("exp", {scores, largest}, [](const Elements& e) { return exponential(e[0] - e[1]); });
  // Any other row holds exp(0), so its sum is at least 1.
  const Array share = op.reduce("sum", powers, {4}, Op::Add, {}, [](const Expr& sum) {
    return select(less(sum, like(sum, 0.5)), like(sum, 0), 1 / sum);
  });
  op.titled(share, {"softmax", dims_text(scores.shape), {}, Title::Kind::Softmax});
  return op.map("softmax", {powers, share}, [](const Elements& e) { return e[0] * e[1]; });
}

void attention(OpContext& op) {
  if (op.has_input(kPastKey) != op.has_input(kPastValue)) fail("past_key and past_value must be given together");
  if (op.has_input(kPastKey) && op.has_input(kValidKeys)) fail("nonpad_kv_seqlen cannot be given with past_key");
  const int64_t precision = op.integer("softmax_precision", 1);
  if (!is_float(op.dtype_of(precision))) unsupported("softmax_precision = {}", precision);
  const int64_t shown = op.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) unsupported("qk_matmul_output_mode = {}", shown);
  const Array q = split_heads(op, kQuery, "q_num_heads");
  const Array k = with_past(op, kKey, kPastKey);
  const Array v = with_past(op, kValue, kPastValue);
  const Array product = grouped_scores(op, q, k, v);
  const auto head_size = [&] { return q.shape[3].fixed(); };
  const double scale = op.has("scale")             ? op.real("scale")
                       : q.dtype == DType::Float64 ? 1 / std::sqrt(static_cast<double>(head_size()))
                                                   : 1 / std::sqrt(static_cast<float>(head_size()));
  const Array scaled = op.map("scale", {product}, [&](const Elements& e) { return e[0] * scale; });
  const Array capped = soft_capped(op, scaled);
  Array masked = op.has_input(kMask) ? add_mask(op, capped) : capped;
  if (op.flag("is_causal") || op.has_input(kValidKeys)) masked = hide_by_position(op, masked);
  const std::optional<int64_t> left = window_size(op, "left_window_size", scaled);
  const std::optional<int64_t> right = window_size(op, "right_window_size", scaled);
  if (left || right) masked = hide_outside_window(op, masked, left, right);
  const bool may_hide_all = op.has_input(kMask) || op.has_input(kValidKeys) || left;
  const Array weights = may_hide_all ? masked_softmax(op, masked) : op.call("Softmax", {masked});

  op.set_output(join_heads(op, weighted_values(op, weights, v)));
  op.set_output(1, k);
  op.set_output(2, v);
  op.set_output(3, op.reshape(std::vector{scaled, capped, masked, weights}[shown], ungrouped(product.shape)));
}

// One of the caches as batch x 1 x sequence x pairs.
Array rotary_factors(OpContext& op, int position, const Dims& shape) {
  Array factors = op.float_input(position);
  if (op.has_input(3) && factors.rank() > 0) {
    require_indices(op, index_input(op, 3), -factors.shape[0], factors.shape[0] - 1);
  }
  if (op.has_input(3)) factors = op.call("Gather", {factors, index_input(op, 3)});
  require_rank(factors, 3, 3, "the looked-up cache");
  factors = op.reshape(factors, {factors.shape[0], 1, factors.shape[1], factors.shape[2]});
  require_shape(op, factors, {factors.shape[0], 1, shape[2], shape[3]}, "the looked-up cache");
  require_broadcast(op, factors, shape, "the looked-up cache");
  return factors;
}

void rotary_embedding(OpContext& op) {
  const Array x = split_heads(op, 0, "num_heads");
  const int64_t size = x.shape[3].fixed();
  const int64_t count = op.integer("rotary_embedding_dim", 0) == 0 ? size : op.integer("rotary_embedding_dim");
  if (count < 0 || count > size || count % 2 != 0) fail("cannot rotate {} of a head's {} values", count, size);
  Dims pairs = x.shape;
  pairs[3] = count / 2;
  const Rotation rotation{rotary_factors(op, 1, pairs), rotary_factors(op, 2, pairs), count / 2, op.flag("interleaved"),
                          &Array::broadcast};
  op.set_output(join_heads(op, rotated(op, x, rotation)));
}

constexpr Operator kOperators[] = {
    {"Attention", 23, attention,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision"},
    {"RotaryEmbedding", 23, rotary_embedding, "interleaved num_heads rotary_embedding_dim"},
};

}  // namespace

Array separate_heads(OpContext& op, const Array& x, int64_t heads) {
  const int64_t width = x.shape[2].fixed();
  if (heads < 1 || width % heads != 0) fail("{} values do not make {} heads", width, heads);
  return op.transpose(op.reshape(x, {x.shape[0], x.shape[1], heads, width / heads}), {0, 2, 1, 3});
}

Array joined_heads(OpContext& op, const Array& y) {
  return op.reshape(op.transpose(y, {0, 2, 1, 3}), {y.shape[0], y.shape[2], y.shape[1] * y.shape[3]});
}

Array grouped_scores(OpContext& op, const Array& q, const Array& k, const Array& v) {
  const int64_t groups = k.shape[1].fixed();
  if (groups < 1 || q.shape[1].fixed() % groups != 0) {
    fail("{} query heads cannot share {} key heads", q.shape[1], groups);
  }
  require_shape(op, k, {q.shape[0], groups, k.shape[2], q.shape[3]}, "the keys");
  require_shape(op, v, {q.shape[0], groups, k.shape[2], v.shape[3]}, "the values");
  return op.call("MatMul", {grouped(op, q, groups), grouped(op, op.transpose(k, {0, 1, 3, 2}), groups)});
}

Array weighted_values(OpContext& op, const Array& weights, const Array& v) {
  const Array y = op.call("MatMul", {weights, grouped(op, v, v.shape[1].fixed())});
  return op.reshape(y, ungrouped(y.shape));
}

Dims ungrouped(const Dims& shape) { return {shape[0], shape[1] * shape[2], shape[3], shape[4]}; }

Indices ungrouped_entry(const Array& x, const Array& scores, const Indices& at) {
  Indices entry = {at[0], at[1] * scores.shape[2].fixed() + at[2], at[3], at[4]};
  entry.erase(entry.begin(), entry.end() - x.rank());
  for (int d = 0; d + 1 < x.rank(); ++d) {
    if (x.shape[d] == 1) entry[d] = 0;
  }
  return entry;
}

Array soft_capped(OpContext& op, const Array& scores) {
  const float cap = op.real("softcap", 0);
  const auto capped = [&](const Elements& e) { return compute(Op::Tanh, {e[0] * (1.0 / cap)}) * cap; };
  return cap > 0 ? op.map("softcap", {scores}, capped) : scores;
}

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace tilesmith
