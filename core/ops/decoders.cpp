// ONNX Runtime's layers for decoders, as the model builder of onnxruntime-genai writes them.
#include <cmath>
#include <optional>

#include "ops/attention.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/index_range.h"
#include "ops/operands.h"
#include "ops/rotary.h"
#include "ops/size_needs.h"

namespace tilesmith {
namespace {

using namespace formula;

// The cosines are the input at `position` and the sines the next, with a row for each position of a token.
Rotation read_rotation(OpContext& op, int position, const Array& x, bool interleaved) {
  const Array& cosines = op.float_input(position);
  require_same_type({x, cosines, op.input(position + 1)});
  require_rank(cosines, 2, 2, "cos_cache");
  require_shape(op, op.input(position + 1), cosines.shape, "sin_cache");
  return {cosines, op.input(position + 1), cosines.shape[1].fixed(), interleaved};
}

// `positions` is batch x sequence, or one number from which the tokens of each sequence count.
void turn_by_positions(OpContext& op, Rotation& rotation, const Array& x, const Array& positions) {
  const bool counts = positions.rank() == 0;
  if (!counts) require_shape(op, positions, {x.shape[0], x.shape[2]}, "position_ids");
  if (x.size() != 0) require_positions(op, positions, rotation.cosines.shape[0] - (counts ? x.shape[2] - 1 : 0));
  rotation.factor = [=](const Array& factors, const Indices& at) {
    const Expr given = cast(DType::Int64, counts ? positions.at({}) : positions.at({at[0], at[2]}));
    return factors.gather({Index(0, counts ? given + axis_value(at[2]) : given), at[3]});
  };
}

void require_pairs(const Rotation& rotation, const Array& x) {
  if (rotation.pairs >= 1 && rotation.pairs <= rotation.cosines.shape[1].fixed() &&
      2 * rotation.pairs <= x.shape[3].fixed()) {
    return;
  }
  fail("a cache of shape {} cannot rotate {} of a head's {} values", dims_text(rotation.cosines.shape),
       2 * rotation.pairs, x.shape[3]);
}

void rotary_embedding(OpContext& op) {
  if (op.flag("is_packed_batching")) unsupported("is_packed_batching = 1");
  if (op.real("scale", 1) != 1) unsupported("scale = {}", op.real("scale"));
  const Array& input = op.float_input(0);
  require_rank(input, 3, 4, "the input");
  Rotation rotation = read_rotation(op, 2, input, op.flag("interleaved"));
  const int64_t asked = op.integer("rotary_embedding_dim", 0);
  if (asked % 2 != 0 || (asked == 0 && rotation.pairs == 0)) fail("cannot rotate {} values", asked);
  Array x = input;
  if (input.rank() == 3) {
    const int64_t heads = asked == 0 ? input.shape[2].fixed() / (2 * rotation.pairs) : op.integer("num_heads");
    x = separate_heads(op, input, heads);
  }
  rotation.pairs = (asked == 0 ? x.shape[3].fixed() : asked) / 2;
  require_pairs(rotation, x);
  turn_by_positions(op, rotation, x, index_input(op, 1).rank() < 2 ? scalar_input(op, 1) : op.input(1));
  const Array y = rotated(op, x, rotation);
  op.set_output(input.rank() == 3 ? joined_heads(op, y) : y);
}

enum Input { kQuery, kKey, kValue, kPastKey, kPastValue, kLengths, kTotal, kCosines, kPositions = 9, kBias, kSinks };

// Each is batch x heads x sequence x size.
struct Heads {
  Array queries, keys, values;
};

// Without keys and values, the first input holds the heads of all three.
Heads read_heads(OpContext& op) {
  const int64_t queries = op.integer("num_heads");
  const int64_t keys = op.integer("kv_num_heads");
  if (keys < 1 || queries < keys || queries > kMaxTensorBytes) {
    fail("{} query heads cannot share {} key heads", queries, keys);
  }
  if (op.has_input(kKey) != op.has_input(kValue)) fail("key and value must be given together");
  const auto heads = [&](int position, int64_t count) {
    require_rank(op.float_input(position), 3, 3, fmt::format("input {}", position + 1));
    return separate_heads(op, op.input(position), count);
  };
  if (op.has_input(kKey)) {
    Heads given{heads(kQuery, queries), heads(kKey, keys), heads(kValue, keys)};
    if (!op.unify(given.queries.shape[2], given.keys.shape[2])) unsupported("keys and queries of different lengths");
    return given;
  }
  const Array all = heads(kQuery, queries + 2 * keys);
  return {op.slice(all, 1, 0, queries), op.slice(all, 1, queries, keys), op.slice(all, 1, queries + keys, keys)};
}

Size past_length(const OpContext& op) {
  if (op.has_input(kPastKey) != op.has_input(kPastValue)) fail("past_key and past_value must be given together");
  if (!op.has_input(kPastKey)) return 0;
  require_rank(op.float_input(kPastKey), 4, 4, "past_key");
  return op.input(kPastKey).shape[2];
}

// The cache is all of the past followed by all of the new tokens. Lengths that say otherwise mean padding, or a buffer
// that past and present share, and would need another answer. So they are refused, or reported by the run.
void require_full_cache(OpContext& op, const Size& batch, const Size& total) {
  const Array& lengths = index_input(op, kLengths);
  require_equal(op, lengths.size(), batch, "seqlens_k has {} values for a batch of {}", lengths.size(), batch);
  const auto require_value = [&](const Array& given, const Size& value, std::string_view name) {
    if (given.size() == 0) return;
    const std::optional<Dims> known = op.known_sizes(given);
    if (!known) return op.check_in_each_run(given, value, value);
    for (const Size& size : *known) {
      if (!op.unify(size, value)) unsupported("{} = {}, where the past and the new tokens make {}", name, size, value);
    }
  };
  index_input(op, kTotal);
  require_value(scalar_input(op, kTotal), total, "total_sequence_length");
  require_value(lengths, total - 1, "seqlens_k");
}

void rotate_heads(OpContext& op, Heads& heads, const Size& past) {
  const Array& q = heads.queries;
  Rotation rotation = read_rotation(op, kCosines, q, op.flag("rotary_interleaved"));
  require_pairs(rotation, q);
  if (op.has_input(kPositions)) {
    Array positions = index_input(op, kPositions);
    // In a first prompt, ONNX Runtime counts from the first of them.
    if (past == 0 && positions.size() != 0) {
      positions = op.reshape(op.slice(op.reshape(positions, {positions.size()}), 0, 0, 1), {});
    }
    turn_by_positions(op, rotation, q, positions);
  } else {
    const Size& rows = rotation.cosines.shape[0];
    require_at_most(op, past + q.shape[2], rows, "cos_cache has {} rows for {} tokens", rows, past + q.shape[2]);
    rotation.factor = [&](const Array& factors, const Indices& at) {
      return factors.gather({offset_index(at[2], past), at[3]});
    };
  }
  heads.queries = rotated(op, heads.queries, rotation);
  heads.keys = rotated(op, heads.keys, rotation);
}

// A query sees itself and the keys before it: all, or as many as make up the window.
Array causal(OpContext& op, const Array& scores, const Size& past) {
  const int64_t window = op.integer("local_window_size", -1);
  if (window == 0 || window < -1) unsupported("local_window_size = {}", window);
  const bool has_window = window > 0 && !op.holds(at_most(scores.shape[4], window));
  if (scores.shape[3] == 1 && !has_window) return scores;
  return op.compute("causal", scores.shape, [&](Stage&, const Indices& at) {
    const Expr key = sequence_position(at[4]);
    Expr is_seen = at_most(key, sequence_position(at[3], past));
    if (has_window) is_seen = both(is_seen, less(sequence_position(at[3], past - window), key));
    return select(is_seen, scores.at(at), literal(scores.dtype, -kInfinity));
  });
}

// A sink is one more score for each head, which takes a share and has no value.
Array softmax_with_sinks(OpContext& op, const Array& scores) {
  Array sinks = op.scalar(scores.dtype, 0);
  if (op.has_input(kSinks)) {
    require_same_type({scores, op.input(kSinks)});
    require_shape(op, op.input(kSinks), {scores.shape[1] * scores.shape[2]}, "head_sink");
    sinks = op.reshape(op.input(kSinks), {scores.shape[1], scores.shape[2], 1, 1});
  }
  const Array largest = op.apply(Op::Max, {op.reduce("max", scores, {4}, Op::Max), sinks});
  const Array powers = op.map("exp", {scores, largest}, [](const Elements& e) { return exponential(e[0] - e[1]); });
  const Array sums = op.reduce("sum", powers, {4}, Op::Add);
  op.titled(sums, {"softmax", dims_text(scores.shape), {}, Title::Kind::Softmax});
  const Array share =
      op.map("share", {sums, sinks, largest}, [](const Elements& e) { return 1 / (e[0] + exponential(e[1] - e[2])); });
  return op.map("softmax", {powers, share}, [](const Elements& e) { return e[0] * e[1]; });
}

void group_query_attention(OpContext& op) {
  if (!op.flag("causal", true)) unsupported("causal = 0");
  Heads heads = read_heads(op);
  const Size past = past_length(op);
  require_full_cache(op, heads.queries.shape[0], past + heads.queries.shape[2]);
  if (op.flag("do_rotary")) rotate_heads(op, heads, past);
  const auto& [q, new_keys, new_values] = heads;
  const Array k = op.has_input(kPastKey) ? op.concat({op.input(kPastKey), new_keys}, 2) : new_keys;
  const Array v = op.has_input(kPastValue) ? op.concat({op.input(kPastValue), new_values}, 2) : new_values;
  op.set_output(1, k);
  op.set_output(2, v);

  const float given_scale = op.real("scale", 0);
  const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(static_cast<double>(q.shape[3].fixed()));
  const Array product = grouped_scores(op, q, k, v);
  Array scores = soft_capped(op, op.map("scale", {product}, [&](const Elements& e) { return e[0] * scale; }));
  if (op.has_input(kBias)) {
    const Array& bias = op.input(kBias);
    require_same_type({q, bias});
    require_broadcast(op, bias, ungrouped(scores.shape), "attention_bias");
    scores = op.compute("bias", scores.shape, [&](Stage&, const Indices& at) {
      return scores.at(at) + bias.broadcast(ungrouped_entry(bias, scores, at));
    });
  }
  scores = causal(op, scores, past);
  const bool has_sinks = op.has_input(kSinks) || op.integer("smooth_softmax", 0) == 1;
  const Array weights = has_sinks ? softmax_with_sinks(op, scores) : op.call("Softmax", {scores});
  op.set_output(joined_heads(op, weighted_values(op, weights, v)));
}

constexpr Operator kOperators[] = {
    {"com.microsoft.GroupQueryAttention", 1, group_query_attention,
     "causal do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale smooth_softmax softcap",
     "causal, with a cache of floats that grows by all the new tokens; lengths that mean padding or a shared buffer "
     "give status 8"},
    {"com.microsoft.RotaryEmbedding", 1, rotary_embedding,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", "no packed batches, and a `scale` of 1"},
};

}  // namespace

std::span<const Operator> decoder_operators() { return kOperators; }

}  // namespace tilesmith
