// Each family of operators with sizes that vary, against itself at fixed sizes.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <set>

#include "conformance/node_cases.h"
#include "conformance/ranged_model.h"
#include "ops/operator.h"

namespace tilesmith::testing {
namespace {

using M = RangedModel&;
using Text = std::string;

struct RangedCase {
  std::string name;
  std::function<void(M)> build;
  int opset = kNewestOpset;
};

void PrintTo(const RangedCase& one, std::ostream* out) { *out << one.name; }

const Text kImage = "n 2 h w";
const Attribute kOne = number(1);

Text scalar(M m, int64_t value) { return m.constant(longs({}, {value})); }
Text half(M m) { return m.constant(floats({}, {0.5F})); }
Text byte(M m, uint8_t value) { return m.constant(TensorData::of<uint8_t>(DType::UInt8, {}, {value})); }
Text bytes(M m, const Text& shape) { return m.whole(shape, 0, 9, DType::UInt8); }
Text shape_of(M m, const Text& shape) { return m.node("Shape", {m.real(shape)}); }
Text byte_weights(M m, const Shape& shape) { return m.node("Cast", {m.weights(shape, 0, 255)}, {{"to", number(2)}}); }

// A node on one input.
RangedCase on(const Text& name, const Text& op, const Text& shape, const Attributes& attributes = {}, int outputs = 1) {
  return {name, [=](M m) { m.result(op, {m.real(shape)}, attributes, outputs); }};
}

RangedCase convolution(const Text& name, const Text& op, const Shape& weights, const Attributes& attributes) {
  return {name, [=](M m) { m.result(op, {m.real(kImage), m.weights(weights), m.weights({2})}, attributes); }};
}

RangedCase pool(const Text& name, const Text& op, Attributes attributes, int outputs = 1) {
  attributes.emplace("kernel_shape", Ints{3, 2});
  attributes.emplace("strides", Ints{2, 3});
  return on(name, op, kImage, attributes, outputs);
}

void add_windows(std::vector<RangedCase>& all) {
  const auto pads = std::pair("pads", Ints{1, 0, 2, 1});
  const auto strides = std::pair("strides", Ints{2, 3});
  const auto upper = std::pair("auto_pad", Text("SAME_UPPER"));
  const auto lower = std::pair("auto_pad", Text("SAME_LOWER"));
  all.insert(
      all.end(),
      {
          convolution("Conv", "Conv", {2, 2, 3, 3}, {pads, strides}),
          convolution("ConvDilated", "Conv", {2, 1, 3, 2}, {{"dilations", Ints{2, 1}}, {"group", number(2)}}),
          convolution("ConvSameUpper", "Conv", {2, 2, 3, 5}, {upper, strides}),
          convolution("ConvSameLower", "Conv", {2, 2, 4, 1}, {lower, strides}),
          convolution("Deconv", "ConvTranspose", {2, 2, 4, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"strides", Ints{2, 2}}}),
          convolution("DeconvUneven", "ConvTranspose", {2, 2, 3, 2}, {pads, strides, {"output_padding", Ints{1, 0}}}),
          convolution("DeconvSame", "ConvTranspose", {2, 2, 3, 3}, {lower, strides}),
          convolution("DeconvToAShape", "ConvTranspose", {2, 2, 3, 3}, {strides, {"output_shape", Ints{9, 10}}}),
          pool("MaxPoolCeil", "MaxPool", {pads, {"ceil_mode", kOne}}, 2),
          pool("MaxPoolSame", "MaxPool", {lower, {"storage_order", kOne}}, 2),
          pool("AveragePool", "AveragePool", {}),
          pool("AveragePoolCeil", "AveragePool", {pads, {"ceil_mode", kOne}}),
          pool("AveragePoolWithPadding", "AveragePool", {pads, {"ceil_mode", kOne}, {"count_include_pad", kOne}}),
          pool("AveragePoolSame", "AveragePool", {upper}),
          pool("AveragePoolDilated", "AveragePool", {pads, {"dilations", Ints{2, 2}}}),
          pool("LpPool", "LpPool", {upper}),
          on("GlobalAveragePool", "GlobalAveragePool", kImage),
          on("GlobalMaxPool", "GlobalMaxPool", kImage),
          {"MaxUnpool",
           [](M m) {
             m.result("MaxUnpool", {m.real(kImage), m.whole(kImage, 0, 7)},
                      {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}});
           }},
          {"DeformConv",
           [=](M m) {
             m.result("DeformConv", {m.real(kImage), m.weights({3, 2, 3, 1}), m.real("n 6 h w")},
                      {{"pads", Ints{1, 0, 1, 0}}});
           }},
      });
}

void add_resizes(std::vector<RangedCase>& all) {
  const auto scaled = [&](const Text& name, float height, float width, const Attributes& attributes) {
    all.push_back({name, [=](M m) {
                     const Text region = m.constant(list({0, 0, -0.2F, 0.3F, 1, 1, 0.9F, 1.2F}));
                     m.result("Resize", {m.real(kImage), region, m.constant(list({1, 1, height, width}))}, attributes);
                   }});
  };
  const auto sized = [&](const Text& name, const Text& from, const Text& to, const Attributes& attributes) {
    all.push_back({name, [=](M m) { m.result("Resize", {m.real(from), "", "", shape_of(m, to)}, attributes); }});
  };
  const auto rule = [](const char* name) { return std::pair("coordinate_transformation_mode", Text(name)); };
  const auto linear = std::pair("mode", Text("linear"));
  const auto cubic = std::pair("mode", Text("cubic"));
  scaled("ResizeWhole", 2, 3, {rule("asymmetric"), {"nearest_mode", Text("floor")}});
  scaled("ResizeWholeUpwards", 2, 3, {{"nearest_mode", Text("ceil")}});
  scaled("ResizeFractions", 0.7F, 1.0F / 3, {});
  scaled("ResizeOddScales", 1.2345678F, std::nextafter(1.5F, 0.0F), {rule("half_pixel_symmetric"), linear});
  scaled("ResizeLinear", 2, 1.5F, {linear, rule("pytorch_half_pixel")});
  scaled("ResizeCubic", 0.6F, 2, {cubic, {"exclude_outside", kOne}, {"antialias", kOne}});
  scaled("ResizeRegion", 1.5F, 1, {linear, rule("tf_crop_and_resize"), {"extrapolation_value", 7.0F}});
  sized("ResizeToAnother", kImage, "n 2 l p", {linear, rule("align_corners")});
  sized("ResizeNearestToAnother", kImage, "n 2 l p", {rule("tf_half_pixel_for_nn"), {"nearest_mode", Text("ceil")}});
  sized("ResizeToFixed", kImage, "n 2 4 5", {linear, {"antialias", kOne}});
  sized("ResizeFromFixed", "n 2 3 1", kImage, {cubic});
}

void add_rearrangements(std::vector<RangedCase>& all) {
  for (const Text mode : {"constant", "reflect", "edge", "wrap"}) {
    all.push_back({"Pad_" + mode, [=](M m) {
                     m.result("Pad", {m.real("n h w"), m.list({0, 4, -1, 0, 1, 3}), m.real("")}, {{"mode", mode}});
                   }});
    all.push_back({"PadBySizes_" + mode,
                   [=](M m) { m.result("Pad", {m.real("2 h"), shape_of(m, "0 p 1 n")}, {{"mode", mode}}); }});
  }
  all.insert(
      all.end(),
      {
          {"CenterCropPad", [](M m) { m.result("CenterCropPad", {m.real("h w"), m.list({5, 8})}); }},
          {"Tile", [](M m) { m.result("Tile", {m.real("h 1 w"), shape_of(m, "2 p n")}); }},
          on("DepthToSpace", "DepthToSpace", "n 8 h w", {{"blocksize", number(2)}}),
          on("SpaceToDepth", "SpaceToDepth", kImage, {{"blocksize", number(2)}}),
          {"Col2Im",
           [](M m) { m.result("Col2Im", {m.real("n 6 l"), shape_of(m, "l"), m.list({3})}, {{"pads", Ints{1, 1}}}); }},
          {"Trilu", [](M m) { m.result("Trilu", {m.real("n h w"), scalar(m, 1)}); }},
          {"Gather", [](M m) { m.result("Gather", {m.real("h w"), m.whole("n l", -1, 0)}, {{"axis", kOne}}); }},
          {"GatherFromTheEnd", [](M m) { m.result("Gather", {m.real("n l"), m.list({-3, -1})}, {{"axis", kOne}}); }},
          {"GatherBothEnds", [](M m) { m.result("Gather", {m.real("l 2"), m.list({2, -2, 0})}); }},
          {"GatherElements", [](M m) { m.result("GatherElements", {m.real("h w"), m.whole("l p", -1, 0)}); }},
          {"GatherND",
           [](M m) { m.result("GatherND", {m.real("n h w"), m.whole("n p 2", -1, 0)}, {{"batch_dims", kOne}}); }},
          {"ScatterElements",
           [](M m) {
             m.result("ScatterElements", {m.real("h w"), m.whole("p w", -1, 0), m.real("p w")},
                      {{"reduction", Text("add")}});
           }},
          {"ScatterND", [](M m) { m.result("ScatterND", {m.real("h w"), m.whole("p 1", -1, 0), m.real("p w")}); }},
          {"TensorScatter",
           [](M m) {
             m.result("TensorScatter", {m.real("n l 2"), m.real("n p 2"), m.whole("n", 0, 9)},
                      {{"mode", Text("circular")}});
           }},
          {"ReverseSequence", [](M m) { m.result("ReverseSequence", {m.real("l n"), m.whole("n", 0, 1)}); }},
          {"GridSample",
           [](M m) {
             m.result("GridSample", {m.real(kImage), m.real("n p 2 2", -2, 2)}, {{"padding_mode", Text("reflection")}});
           }},
          {"AffineGrid",
           [](M m) { m.result("AffineGrid", {m.real("n 2 3"), shape_of(m, kImage)}, {{"align_corners", kOne}}); }},
          {"RoiAlign",
           [](M m) {
             m.result("RoiAlign", {m.real(kImage), m.real("p 4", 0, 9), m.whole("p", 0, 0)},
                      {{"sampling_ratio", number(2)}});
           }},
      });
}

void add_reductions(std::vector<RangedCase>& all) {
  for (const Text op : {"ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp"}) {
    all.push_back({op, [=](M m) { m.result(op, {m.real("n h w"), m.list({0, 2})}); }});
  }
  all.insert(
      all.end(),
      {
          {"MeanOfIntegers", [](M m) { m.result("ReduceMean", {m.whole("n l", -50, 50), m.list({1})}); }},
          {"ArgMax", [](M m) { m.result("ArgMax", {m.whole("l w", 0, 3)}); }},
          {"ArgMinLast", [](M m) { m.result("ArgMin", {m.whole("l w", 0, 3)}, {{"select_last_index", kOne}}); }},
          on("Hardmax", "Hardmax", "n l"),
          on("Softmax", "Softmax", "n l w"),
          on("LogSoftmax", "LogSoftmax", "n l w", {{"axis", kOne}}),
          {"CumSum", [](M m) { m.result("CumSum", {m.real("n l"), scalar(m, 1)}); }},
          {"CumProdBackwards",
           [](M m) { m.result("CumProd", {m.real("l w"), scalar(m, 0)}, {{"reverse", kOne}, {"exclusive", kOne}}); }},
          {"TopK", [](M m) { m.result("TopK", {m.whole("n l", 0, 9), m.list({3})}, {}, 2); }},
          {"TopKOfASize", [](M m) { m.result("TopK", {m.real("l 2"), shape_of(m, "p")}, {{"axis", number(0)}}, 2); }},
          {"LayerNorm",
           [](M m) { m.result("LayerNormalization", {m.real("n l w"), m.real("w")}, {{"axis", kOne}}, 3); }},
          {"RmsNorm", [](M m) { m.result("RMSNormalization", {m.real("n l"), m.real("l")}); }},
          {"InstanceNorm",
           [](M m) { m.result("InstanceNormalization", {m.real(kImage), m.weights({2}), m.weights({2})}); }},
          {"GroupNorm",
           [](M m) {
             m.result("GroupNormalization", {m.real("n 4 l"), m.weights({4}), m.weights({4})},
                      {{"num_groups", number(2)}});
           }},
          {"BatchNormTraining",
           [](M m) {
             const Text each = m.weights({2}, 0.5F, 1);
             m.result("BatchNormalization", {m.real("n 2 l"), each, each, each, each}, {{"training_mode", kOne}}, 3);
           }},
          on("MeanVarianceNorm", "MeanVarianceNormalization", kImage),
          on("Lrn", "LRN", "n p h 2", {{"size", number(4)}, {"alpha", 0.5F}}),
          {"CrossEntropy", [](M m) { m.result("SoftmaxCrossEntropyLoss", {m.real("n 3 l"), m.whole("n l", 0, 2)}); }},
          {"Dft", [](M m) { m.result("DFT", {m.real("n l 1"), scalar(m, 8)}); }},
          {"Stft", [](M m) { m.result("STFT", {m.real("n l 1"), scalar(m, 2), m.weights({4})}); }},
      });
}

void add_products(std::vector<RangedCase>& all) {
  all.insert(
      all.end(),
      {
          {"MatMul", [](M m) { m.result("MatMul", {m.real("n h l"), m.real("l w")}); }},
          {"MatMulOfTwoDepths", [](M m) { m.result("MatMul", {m.real("2 l"), m.real("w 3")}); }},
          {"MatMulBroadcast", [](M m) { m.result("MatMul", {m.real("n 2 3"), m.real("p 3 2")}); }},
          {"Gemm", [](M m) { m.result("Gemm", {m.real("l h"), m.real("l w"), m.real("h 1")}, {{"transA", kOne}}); }},
          on("Det", "Det", "n 3 3"),
          {"Einsum",
           [](M m) {
             m.result("Einsum", {m.real("n l l"), m.real("l w"), m.real("w 2")}, {{"equation", Text("bii,ij,jk->kb")}});
           }},
          {"GroupedMatMul",
           [](M m) { m.result("GroupedMatMul", {m.real("l 3"), m.weights({2, 3, 4}), m.whole("l 2", 0, 1)}); }},
          {"QuantizeByRow",
           [](M m) { m.result("QuantizeLinear", {m.real("l w"), m.real("l", 0.1F, 1)}, {{"axis", number(0)}}); }},
          on("DynamicQuantize", "DynamicQuantizeLinear", "n l", {}, 3),
          {"MatMulInteger",
           [](M m) { m.result("MatMulInteger", {bytes(m, "n h l"), bytes(m, "l w"), bytes(m, "h"), byte(m, 3)}); }},
          {"QLinearConv",
           [](M m) {
             m.result("QLinearConv",
                      {bytes(m, kImage), half(m), byte(m, 4), byte_weights(m, {3, 2, 3, 3}), half(m), byte(m, 128),
                       m.constant(floats({}, {8})), byte(m, 100)},
                      {{"auto_pad", Text("SAME_UPPER")}, {"strides", Ints{2, 1}}});
           }},
          {"QLinearGlobalAveragePool",
           [](M m) {
             m.result("com.microsoft.QLinearGlobalAveragePool",
                      {bytes(m, kImage), half(m), byte(m, 4), m.constant(floats({}, {0.0371F})), byte(m, 100)});
           }},
          {"MatMulNBits",
           [](M m) {
             m.result("com.microsoft.MatMulNBits", {m.real("n l 40"), byte_weights(m, {5, 3, 8}), m.weights({5, 3})},
                      {{"K", number(40)}, {"N", number(5)}, {"block_size", number(16)}});
           }},
          {"GatherBlockQuantized",
           [](M m) {
             m.result("com.microsoft.GatherBlockQuantized",
                      {byte_weights(m, {5, 16}), m.whole("n l", 0, 4), m.weights({5, 2})},
                      {{"block_size", number(16)}});
           }},
      });
}

void add_sequences(std::vector<RangedCase>& all) {
  const Attributes causal = {{"is_causal", kOne}, {"left_window_size", kOne}};
  const auto heads = std::pair("num_heads", number(2));
  const auto both_ways = std::pair("direction", Text("bidirectional"));
  const auto attention = [](M m, const Text& mask) {
    return std::vector{m.real("n 4 l 3"), m.real("n 2 l 3"), m.real("n 2 l 2"), mask,
                       m.real("n 2 p 3"), m.real("n 2 p 2")};
  };
  all.insert(
      all.end(),
      {
          {"AttentionWithPast", [=](M m) { m.result("Attention", attention(m, ""), causal, 4); }},
          {"AttentionWithShortMask",
           [=](M m) { m.result("Attention", attention(m, m.whole("l p", 0, 1, DType::Bool))); }},
          {"AttentionWithOldMask", [=](M m) { m.result("Attention", attention(m, m.real("n 1 1 p"))); }, 23},
          {"AttentionWithPadding",
           [=](M m) {
             m.result("Attention",
                      {m.real("n 2 p 3"), m.real("n 2 l 3"), m.real("n 2 l 3"), "", "", "", m.whole("n", 0, 9)},
                      causal);
           }},
          {"RotaryEmbedding",
           [=](M m) {
             m.result("RotaryEmbedding", {m.real("n l 8"), m.weights({9, 2}), m.weights({9, 2}), m.whole("n l", 0, 8)},
                      {heads});
           }},
          {"FusedAttention",
           [=](M m) {
             m.result("com.microsoft.Attention",
                      {m.real("n l 3"), m.weights({3, 12}), m.weights({12}), m.whole("n", 1, 9, DType::Int32),
                       m.real("2 n 2 p 2")},
                      {heads, {"unidirectional", kOne}}, 2);
           }},
          {"MultiHeadAttention",
           [=](M m) {
             m.result("com.microsoft.MultiHeadAttention",
                      {m.real("n p 4"), m.real("n l 4"), m.real("n l 6"), "", m.whole("n l", 1, 1, DType::Int32)},
                      {heads, {"unidirectional", kOne}});
           }},
          {"EmbedLayerNorm",
           [](M m) {
             m.result("com.microsoft.EmbedLayerNormalization",
                      {m.whole("n l", 0, 4, DType::Int32), "", m.weights({5, 4}), m.weights({12, 4}), "",
                       m.weights({4}), m.weights({4}), m.whole("n l", 0, 1, DType::Int32)},
                      {}, 2);
           }},
          {"SkipRmsNorm",
           [](M m) {
             m.result("com.microsoft.SkipSimplifiedLayerNormalization",
                      {m.real("n l 4"), m.real("n l 4"), m.weights({4})});
           }},
          {"Lstm",
           [=](M m) {
             m.result("LSTM", {m.real("p n 3"), m.weights({2, 8, 3}), m.weights({2, 8, 2}), m.weights({2, 16})},
                      {both_ways}, 3);
           }},
          {"GruWithLengths",
           [=](M m) {
             m.result("GRU",
                      {m.real("p n 3"), m.weights({2, 6, 3}), m.weights({2, 6, 2}), "",
                       m.whole("n", 0, 9, DType::Int32), m.real("2 n 2")},
                      {both_ways}, 2);
           }},
          {"RnnOfAFixedLength",
           [](M m) { m.result("RNN", {m.real("3 n 3"), m.weights({1, 2, 3}), m.weights({1, 2, 2})}, {}, 2); }},
          {"CausalConv",
           [](M m) {
             m.result("CausalConvWithState", {m.real("n 2 l"), m.weights({2, 1, 3}), "", m.real("n 2 2")}, {}, 2);
           }},
          {"LinearAttention",
           [](M m) {
             m.result("LinearAttention",
                      {m.real("n p 4"), m.real("n p 2"), m.real("n p 3"), "", m.real("n p 1"), m.real("n p 1")},
                      {{"q_num_heads", number(2)}, {"kv_num_heads", kOne}}, 2);
           }},
      });
}

std::vector<RangedCase> all_cases() {
  std::vector<RangedCase> all;
  for (const auto add : {add_windows, add_resizes, add_rearrangements, add_reductions, add_products, add_sequences}) {
    add(all);
  }
  return all;
}

// Those whose stages use sizes in ways of their own.
std::vector<RangedCase> compiled_cases() {
  const std::set<Text> names = {"ConvSameUpper", "AveragePoolCeil", "ResizeFractions", "TopKOfASize",
                                "AttentionWithPast"};
  std::vector<RangedCase> all = all_cases();
  if (!getenv("OPS_ALL")) std::erase_if(all, [&](const RangedCase& one) { return !names.contains(one.name); });
  return all;
}

void check(const RangedCase& one, bool compiled) {
  RangedModel model(one.opset);
  one.build(model);
  model.check(compiled);
}

class Ranges : public ::testing::TestWithParam<RangedCase> {};
class CompiledRanges : public Ranges {};

TEST_P(Ranges, GiveWhatFixedSizesDo) { check(GetParam(), false); }
TEST_P(CompiledRanges, GiveWhatFixedSizesDo) { check(GetParam(), true); }

INSTANTIATE_TEST_SUITE_P(Nodes, Ranges, ::testing::ValuesIn(all_cases()), ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Nodes, CompiledRanges, ::testing::ValuesIn(compiled_cases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace tilesmith::testing
