// The layers that ONNX Runtime's optimiser fuses, in its domain com.microsoft. Each is made of the operators that it
// replaced, so it gets the same tasks as they would.
#include <algorithm>
#include <string>
#include <vector>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/index_range.h"
#include "ops/operands.h"
#include "ops/products.h"

namespace tilesmith {
namespace {

using namespace formula;

constexpr float kEpsilon = 1e-12F;

// An input with a value for each element of the last dimension of `x`.
const Array& row_input(OpContext& op, int position, const Array& x, std::string_view what) {
  require_rank(x, 1, kMaxRank, "the input");
  require_shape(op, op.float_input(position), {x.shape.back()}, what);
  require_same_type({x, op.input(position)});
  return op.input(position);
}

Array with_bias(OpContext& op, const Array& x, int position) {
  if (!op.has_input(position)) return x;
  return op.map("bias", {x, row_input(op, position, x, "the bias")}, [](const Elements& e) { return e[0] + e[1]; });
}

void gelu(OpContext& op) { op.set_output(op.call("Gelu", {op.input(0)})); }

void bias_gelu(OpContext& op) {
  if (!op.has_input(1)) fail("the bias is missing");
  op.set_output(op.call("Gelu", {with_bias(op, op.float_input(0), 1)}));
}

void fast_gelu(OpContext& op) {
  op.set_output(op.call("Gelu", {with_bias(op, op.float_input(0), 1)}, {{"approximate", std::string("tanh")}}));
}

void quick_gelu(OpContext& op) {
  op.set_output(op.call("Swish", {op.input(0)}, {{"alpha", op.real("alpha", 1.702F)}}));
}

// The scale is at `position`, and the shift, if there is one, after it.
Array layer_normalized(OpContext& op, const Array& x, int position) {
  OptionalArrays inputs = {x, row_input(op, position, x, "gamma")};
  if (op.has_input(position + 1)) inputs.emplace_back(row_input(op, position + 1, x, "beta"));
  return op.call("LayerNormalization", inputs, {{"epsilon", op.real("epsilon", kEpsilon)}});
}

// The bias goes first, where it can join the product that made the input.
Array skip_sum(OpContext& op, int bias_position) {
  const Array& x = op.float_input(0);
  require_rank(x, 2, 3, "the input");
  require_broadcast(op, op.float_input(1), x.shape, "skip");
  const Array sum = op.apply(Op::Add, {with_bias(op, x, bias_position), op.input(1)});
  op.set_output(3, sum);
  return sum;
}

void skip_layer_normalization(OpContext& op) { op.set_output(layer_normalized(op, skip_sum(op, 4), 2)); }

void skip_simplified_layer_normalization(OpContext& op) {
  const Array sum = skip_sum(op, 3);
  op.set_output(
      op.call("RMSNormalization", {sum, row_input(op, 2, sum, "gamma")}, {{"epsilon", op.real("epsilon", kEpsilon)}}));
}

void simplified_layer_normalization(OpContext& op) {
  op.set_output(op.call("RMSNormalization", {op.input(0), op.input(1)},
                        {{"axis", op.integer("axis", -1)},
                         {"epsilon", op.real("epsilon", 1e-5F)},
                         {"stash_type", op.integer("stash_type", 1)}}));
}

void embed_layer_normalization(OpContext& op) {
  enum Input { kWords, kSegments, kWordTable, kPositionTable, kSegmentTable, kGamma, kMask = 7, kPositions };
  require_rank(index_input(op, kWords), 2, 2, "input_ids");
  const Dims tokens = op.input(kWords).shape;
  if (op.has_input(kSegments) != op.has_input(kSegmentTable))
    fail("segment_ids and their embedding must be given together");
  const auto table = [&](int position) {
    const Array& rows = op.float_input(position);
    require_rank(rows, 2, 2, "an embedding");
    require_shape(op, rows, {rows.shape[0], op.input(kWordTable).shape[1]}, "an embedding");
    return rows;
  };
  const auto embedded = [&](int ids, const Array& rows) {
    require_broadcast(op, index_input(op, ids), tokens, fmt::format("input {}", ids + 1));
    require_positions(op, op.input(ids), rows.shape[0]);
    return op.call("Gather", {rows, op.input(ids)});
  };
  Array sum = embedded(kWords, table(kWordTable));
  const Array positions = table(kPositionTable);
  sum = op.apply(Op::Add, {sum, op.has_input(kPositions) ? embedded(kPositions, positions)
                                                         : op.slice(positions, 0, 0, tokens[1])});
  if (op.has_input(kSegments)) sum = op.apply(Op::Add, {sum, embedded(kSegments, table(kSegmentTable))});
  op.set_output(layer_normalized(op, sum, kGamma));
  op.set_output(2, sum);

  if (!op.has_input(kMask)) return op.set_output(1, op.expand(op.scalar(DType::Int32, 0), {tokens[0]}));
  require_shape(op, index_input(op, kMask), tokens, "the mask");
  const auto is_word = [](const Expr& e) { return cast(DType::Int32, equal(e, like(e, 1))); };
  op.set_output(1, op.reshape(op.reduce("words", op.input(kMask), {1}, Op::Add, is_word), {tokens[0]}));
}

// With transBatch, the first dimension holds the rows.
Array matmul_operand(OpContext& op, int position, const std::string& letter) {
  const Array& x = op.float_input(position);
  std::vector<int> order = axis_range(0, x.rank());
  if (op.flag("transBatch" + letter)) {
    require_rank(x, 3, kMaxRank, letter);
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (op.flag("trans" + letter) && x.rank() > 1) std::swap(order[x.rank() - 2], order.back());
  return op.transpose(x, order);
}

void fused_matmul(OpContext& op) {
  const Array a = matmul_operand(op, 0, "A");
  const Array product = matmul_product(op, a, matmul_operand(op, 1, "B"));
  const float alpha = op.real("alpha", 1);
  op.set_output(alpha == 1 ? product : op.apply(Op::Mul, {product, op.scalar(product.dtype, alpha)}));
}

Array activated(OpContext& op, const Array& x) {
  if (!op.has("activation")) return x;
  const std::string name =
      op.choice("activation", {"Relu", "Tanh", "Sigmoid", "HardSwish", "LeakyRelu", "Clip", "HardSigmoid"});
  const auto values = op.get<std::vector<float>>("activation_params", std::vector<float>());
  const size_t count = name == "LeakyRelu" ? 1 : name == "Clip" || name == "HardSigmoid" ? 2 : 0;
  if (count > 0 && values.size() != count) fail("{} takes {} activation_params, not {}", name, count, values.size());
  if (name == "Clip") return op.call(name, {x, op.scalar(x.dtype, values[0]), op.scalar(x.dtype, values[1])});
  Attributes attributes;
  for (size_t i = 0; i < count; ++i) attributes.emplace(i == 0 ? "alpha" : "beta", values[i]);
  return op.call(name, {x}, attributes);
}

void fused_convolution(OpContext& op) {
  const Array& image = op.float_input(0);
  Array sums = convolved(op, image, op.float_input(1));
  if (op.has_input(2)) sums = with_filter_bias(op, sums, op.float_input(2));
  if (op.has_input(3)) {
    require_shape(op, op.float_input(3), sums.shape, "Z");
    sums = op.apply(Op::Add, {sums, op.input(3)});
  }
  op.set_output(activated(op, sums));
}

constexpr std::string_view kNoStatistics = "Without the statistics that training saves";

constexpr Operator kOperators[] = {
    {"com.microsoft.Gelu", 1, gelu},
    {"com.microsoft.BiasGelu", 1, bias_gelu},
    {"com.microsoft.FastGelu", 1, fast_gelu},
    {"com.microsoft.QuickGelu", 1, quick_gelu, "alpha"},
    {"com.microsoft.EmbedLayerNormalization", 1, embed_layer_normalization, "epsilon mask_index_type"},
    {"com.microsoft.SkipLayerNormalization", 1, skip_layer_normalization, "epsilon", kNoStatistics},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skip_simplified_layer_normalization, "epsilon",
     kNoStatistics},
    // ONNX Runtime writes this one in ONNX's own domain.
    {"SimplifiedLayerNormalization", 1, simplified_layer_normalization, "axis epsilon stash_type", kNoStatistics},
    {"com.microsoft.FusedMatMul", 1, fused_matmul, "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.FusedConv", 1, fused_convolution,
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
};

}  // namespace

std::span<const Operator> fused_layer_operators() { return kOperators; }

}  // namespace tilesmith
