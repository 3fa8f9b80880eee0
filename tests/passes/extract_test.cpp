// What tasks a model becomes: their weights, their keys, and the passes over memory that they must not make.
#include "tasks/extract.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "support/environment.h"
#include "support/models.h"

namespace tilesmith {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::integers;
using testing::ModelBuilder;
using ::testing::Not;
using Ints = std::vector<int64_t>;
using Names = std::vector<std::string>;

Program program_of(const ModelBuilder& model, const ExtractOptions& options = {}) {
  return extract_program(model.import(), options);
}

Names call_names(const Program& program) {
  Names names;
  for (const Call& call : program.calls) names.push_back(program.task(call.task).name);
  return names;
}

int64_t weighted_count(const Program& program, const std::string& op) {
  int64_t count = 0;
  for (const Task& task : program.tasks) count += task.weight * std::ranges::count(task.ops, op);
  return count;
}

std::string conv(ModelBuilder& model, const std::string& x, int64_t channels, int64_t filters, int64_t kernel = 1) {
  return model.node("Conv", {x, model.weights({filters, channels, kernel, kernel})}, {{"pads", Ints(4, kernel / 2)}});
}

std::string norm(ModelBuilder& model, const std::string& x, int64_t channels) {
  return model.node("BatchNormalization", {x, model.weights({channels}), model.weights({channels}),
                                           model.weights({channels}), model.weights({channels}, 1, 2)});
}

std::string reshape(ModelBuilder& model, const std::string& x, const Shape& shape) {
  return model.node("Reshape", {x, model.constant(integers(shape))});
}

std::string transpose(ModelBuilder& model, const std::string& x, const Ints& order) {
  return model.node("Transpose", {x}, {{"perm", order}});
}

// Ends a network in a result that has the same layout either way.
void pool_to_output(ModelBuilder& model, const std::string& x) { model.output(model.node("GlobalAveragePool", {x})); }

TEST(Extraction, ResNet50sWeightsAccountFor53Convolutions) {
  const auto data = testing::test_data_folder();
  if (!data) GTEST_SKIP() << "TILESMITH_TEST_DATA is not set";
  ImportedModel model = import_onnx(*data / "models/light_resnet50/model.onnx");
  const Program program = extract_program(model);
  EXPECT_EQ(weighted_count(program, "Conv"), 53);
  EXPECT_EQ(weighted_count(program, "BatchNormalization"), 53);
  EXPECT_EQ(program.calls.size(), 53 + 3);  // the last pool, the classifier and its softmax
  EXPECT_EQ(weighted_count(extract_program(model, {.fuse = false}), "Conv"), 53);

  for (GraphNode& node : model.graph.nodes) node.name = "same";
  for (GraphValue& value : model.graph.values) value.name = "same";
  const Program renamed = extract_program(model);
  ASSERT_EQ(renamed.tasks.size(), program.tasks.size());
  for (size_t i = 0; i < program.tasks.size(); ++i) {
    EXPECT_EQ(renamed.tasks[i].key, program.tasks[i].key);
    EXPECT_EQ(renamed.tasks[i].weight, program.tasks[i].weight);
  }
}

TEST(Extraction, TheSampleGivesWhatOnnxRuntimeDoes) {
  const Program program = extract_program(import_onnx(testing::source_folder() / "resources/sample/sample.onnx"));
  const TensorData ones = testing::floats({1, 3, 128, 128}, std::vector<float>(3 * 128 * 128, 1));
  const TensorData expected = testing::floats({1, 10}, {0.2115137, 0.09237501, 0.08956824, 0.05804296, 0.09358167,
                                                        0.2051762, 0.01076879, 0.16649121, 0.0481063, 0.02437585});
  EXPECT_EQ(testing::mismatch(testing::evaluate_program(program, {ones})[0], expected), "");
}

TEST(Extraction, AResidualBlockIsTwoTasksOnChannelsLastTensors) {
  ModelBuilder model;
  std::string x = conv(model, model.input("x", {1, 3, 6, 6}), 3, 8);
  for (const bool shortcut_first : {false, true}) {
    const std::string a = model.node("Relu", {norm(model, conv(model, x, 8, 8, 3), 8)});
    const std::string b = norm(model, conv(model, a, 8, 8, 3), 8);
    x = model.node("Relu", {model.node("Add", shortcut_first ? Names{x, b} : Names{b, x})});
  }
  pool_to_output(model, x);
  const Program program = program_of(model);
  ASSERT_EQ(program.tasks.size(), 4);
  const Task& task = program.tasks[2];
  EXPECT_EQ(task.name, "conv 3x3 8>8 6x6 +add +relu");
  EXPECT_EQ(task.weight, 2);
  EXPECT_THAT(task.ops, ElementsAre("Conv", "BatchNormalization", "Add", "Relu"));
  EXPECT_EQ(task.dag.flops(), 8 * 6 * 6 * (2 * 8 * 9 + 3));  // the norm's scale is in the weights
  std::vector<Role> roles;
  for (const TensorId id : task.dag.arguments()) roles.push_back(task.dag.tensor(id).role);
  EXPECT_THAT(roles, ElementsAre(Role::Input, Role::Constant, Role::Constant, Role::Input, Role::Output));
  for (const Tensor& tensor : task.dag.tensors) EXPECT_TRUE(tensor.role == Role::Constant || tensor.strides[1] == 1);

  for (const Task& single : program_of(model, {.fuse = false}).tasks) EXPECT_LE(single.ops.size(), 1) << single.name;
}

TEST(Extraction, AKeyDependsOnStructureAndShapesAlone) {
  const auto key = [](const std::string& input, const Shape& shape, float low) {
    ModelBuilder model;
    const std::string product = model.node("MatMul", {model.input(input, shape), model.weights({shape[1], 1}, low, 9)});
    model.output(model.node("Add", {product, model.weights({1}, low, 9)}));
    return program_of(model).tasks.at(0).key;
  };
  EXPECT_EQ(key("x", {1, 12}, 0), key("other: name", {1, 12}, 5));
  EXPECT_NE(key("x", {1, 12}, 0), key("x", {11, 2}, 0));
}

TEST(Extraction, SlicesOfOneShapeShareATaskWhateverTheirOffsets) {
  ModelBuilder model;
  model.node("Split", {model.input("x", {4, 6})}, {"a", "b", "c"}, {{"axis", int64_t{1}}});
  for (const char* part : {"a", "b", "c"}) model.output(model.node("Exp", {part}));
  const Program program = program_of(model);
  ASSERT_EQ(program.tasks.size(), 1);
  EXPECT_EQ(program.calls.at(2).arguments[0].offset, 4);
}

TEST(Extraction, ADenseBlockWritesIntoOneBufferAndNormalisesInItsConvolutions) {
  ModelBuilder model;
  Names features = {conv(model, model.input("x", {1, 3, 4, 4}), 3, 8)};
  for (int64_t channels = 8; channels <= 24; channels += 8) {
    const std::string all = model.node("Concat", features, {{"axis", int64_t{1}}});
    features.push_back(conv(model, model.node("Relu", {norm(model, all, channels)}), channels, 8, 3));
  }
  pool_to_output(model, model.node("Concat", features, {{"axis", int64_t{1}}}));
  const Program program = program_of(model);
  EXPECT_EQ(program.calls.size(), 5);
  EXPECT_EQ(std::ranges::count(program.buffers, Buffer::Kind::Temporary, &Buffer::kind), 1);
  EXPECT_EQ(call_names(program).at(3), "conv 3x3 24>8 4x4 after norm, relu");
}

TEST(Extraction, TransposesAroundEachConvolutionCostNothing) {
  ModelBuilder model;
  std::string x = model.input("x", {1, 5, 5, 8});
  for (int layer = 0; layer < 2; ++layer) {
    x = transpose(model, conv(model, transpose(model, x, {0, 3, 1, 2}), 8, 8, 3), {0, 2, 3, 1});
    x = model.node("Relu", {model.node("Add", {model.node("Mul", {x, model.weights({8})}), model.weights({8})})});
  }
  model.output(x);
  EXPECT_THAT(call_names(program_of(model)), ElementsAre("conv 3x3 8>8 5x5 +relu", "conv 3x3 8>8 5x5 +relu"));
}

TEST(Extraction, ADetectionHeadStoresStraightIntoTheOutput) {
  ModelBuilder model;
  Names heads;
  for (const int64_t size : {4, 2}) {
    const std::string map = conv(model, model.input("x" + std::to_string(size), {1, 8, size, size}), 8, 6);
    heads.push_back(model.node("Sigmoid", {reshape(model, transpose(model, map, {0, 2, 3, 1}), {1, -1, 2})}));
  }
  model.output(model.node("Concat", heads, {{"axis", int64_t{1}}}));
  EXPECT_THAT(call_names(program_of(model)), ElementsAre("conv 1x1 8>6 4x4 +sigmoid", "conv 1x1 8>6 2x2 +sigmoid"));
}

TEST(Extraction, AnInvertedResidualIsOneTaskWhereItsWideTensorIsLarge) {
  const auto names = [](int64_t size) {
    ModelBuilder model;
    const std::string x = model.input("x", {1, size, size, 8});
    const std::string wide = model.node("Relu", {conv(model, transpose(model, x, {0, 3, 1, 2}), 8, 48)});
    const std::string mixed =
        model.node("Conv", {wide, model.weights({48, 1, 3, 3})}, {{"group", int64_t{48}}, {"pads", Ints(4, 1)}});
    model.output(model.node("Add", {transpose(model, conv(model, mixed, 48, 8), {0, 2, 3, 1}), x}));
    const std::vector<TensorData> inputs = {testing::random_floats({1, size, size, 8}, 1)};
    EXPECT_EQ(testing::mismatch(model.run(inputs)[0], model.run(inputs, {.fuse = false})[0]), "");
    return call_names(program_of(model));
  };
  EXPECT_THAT(names(56), ElementsAre("conv 1x1 8>48 56x56 +relu +depthwise conv +conv +add"));
  EXPECT_THAT(names(7),
              ElementsAre("conv 1x1 8>48 7x7 +relu", "depthwise conv 3x3 48>48 7x7", "conv 1x1 48>8 7x7 +add"));
}

TEST(Extraction, AnAveragePoolGoesBeforeItsPointwiseConvolution) {
  ModelBuilder model;
  const std::string mixed = norm(model, conv(model, model.input("x", {1, 16, 8, 8}), 16, 8), 8);
  pool_to_output(model, model.node("AveragePool", {mixed}, {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}}));
  EXPECT_THAT(call_names(program_of(model)),
              ElementsAre("average pool 16 4x4", "conv 1x1 16>8 4x4", "global average pool 8 4x4"));
}

TEST(Extraction, AGroupNormBetweenReshapesIsOneTaskWithNoCopy) {
  ModelBuilder model;
  const std::string rows = reshape(model, conv(model, model.input("x", {1, 8, 4, 4}), 8, 16), {1, 2, -1});
  const std::string normal = model.node("InstanceNormalization", {rows, model.weights({2}), model.weights({2})});
  const std::string scaled = model.node("Mul", {reshape(model, normal, {1, 16, 4, 4}), model.weights({16, 1, 1})});
  pool_to_output(model, conv(model, model.node("Relu", {scaled}), 16, 8, 3));
  EXPECT_THAT(call_names(program_of(model)), ElementsAre("conv 1x1 8>16 4x4", "instance norm 1x2x128 +mul +relu",
                                                         "conv 3x3 16>8 4x4", "global average pool 8 4x4"));
}

TEST(Extraction, HalvesThatMeetAgainInAConcatenationAreNotCopied) {
  ModelBuilder model;
  model.node("Split", {conv(model, model.input("x", {1, 8, 4, 4}), 8, 16)}, {"a", "b"}, {{"axis", int64_t{1}}});
  pool_to_output(model, model.node("Concat", {"a", "b", conv(model, "b", 8, 8, 3)}, {{"axis", int64_t{1}}}));
  EXPECT_THAT(call_names(program_of(model)), Each(Not(HasSubstr("copy"))));
}

std::string linear(ModelBuilder& model, const std::string& x, int64_t from, int64_t to) {
  return model.node("Add", {model.weights({to}), model.node("MatMul", {x, model.weights({from, to})})});
}

std::string layer_norm_in_pieces(ModelBuilder& model, const std::string& x) {
  const auto number = [&](float value) { return model.constant(testing::floats({}, {value})); };
  const auto mean = [&](const std::string& y) { return model.node("ReduceMean", {y}, {{"axes", Ints{-1}}}); };
  const std::string centred = model.node("Sub", {x, mean(x)});
  const std::string variance = mean(model.node("Pow", {centred, number(2)}));
  const std::string unit =
      model.node("Div", {centred, model.node("Sqrt", {model.node("Add", {variance, number(1e-5)})})});
  return model.node("Add", {model.node("Mul", {unit, model.weights({16})}), model.weights({16})});
}

TEST(Extraction, ATransformerLayerMakesNoCopies) {
  ModelBuilder model;
  const auto number = [&](float value) { return model.constant(testing::floats({}, {value})); };
  const std::string x = model.input("x", {1, 6, 16});
  const auto heads = [&](const Ints& order) {
    return transpose(model, reshape(model, linear(model, x, 16, 16), {1, 6, 2, 8}), order);
  };
  const std::string queries = model.node("Mul", {heads({0, 2, 1, 3}), number(0.35)});
  const std::string shares = model.node("Softmax", {model.node("MatMul", {queries, heads({0, 2, 3, 1})})});
  const std::string mixed = transpose(model, model.node("MatMul", {shares, heads({0, 2, 1, 3})}), {0, 2, 1, 3});
  const std::string y =
      layer_norm_in_pieces(model, model.node("Add", {linear(model, reshape(model, mixed, {1, 6, 16}), 16, 16), x}));
  const std::string wide = linear(model, y, 16, 32);
  const std::string gate = model.node("Add", {model.node("Erf", {model.node("Div", {wide, number(1.41)})}), number(1)});
  model.output(linear(model, model.node("Mul", {model.node("Mul", {wide, gate}), number(0.5)}), 32, 16));
  EXPECT_THAT(call_names(program_of(model)),
              ElementsAre("matmul 6x16>48", "attention 2 of 6x8>6", "matmul 6x16>16 +add", "layer norm 1x6x16",
                          "matmul 6x16>32 +gelu", "matmul 6x32>16"));
}

TEST(Extraction, ATaskThatGivesOneNumberIsNamedAfterWhatItReads) {
  ModelBuilder model;
  model.node("DynamicQuantizeLinear", {model.input("x", {6, 16})}, {"y", "scale", "zero"}, {});
  model.output("scale");
  EXPECT_THAT(call_names(program_of(model)), ElementsAre("min +max +scale of 6x16"));
}

TEST(Extraction, ATransposedConvolutionMultipliesNoInsertedZero) {
  for (const int64_t size : {1, 4}) {
    ModelBuilder model;
    pool_to_output(model,
                   model.node("ConvTranspose", {model.input("x", {1, 8, size, size}), model.weights({8, 8, 4, 4})},
                              {{"strides", Ints(2, size == 1 ? 1 : 2)}, {"pads", Ints(4, size == 1 ? 0 : 1)}}));
    EXPECT_EQ(program_of(model).tasks.at(0).dag.flops(), 2 * size * size * 8 * 8 * 4 * 4);
  }
}

TEST(Extraction, ADivisionStaysExactWhereItIsRounded) {
  std::vector<float> multiples;
  std::vector<float> quotients;
  for (int i = 0; i < 64; ++i) {
    multiples.push_back(41.0F * static_cast<float>(i));  // 41 * (1 / 41) is below 1
    quotients.push_back(static_cast<float>(i));
  }
  ModelBuilder model;
  const std::string quotient = model.node("Div", {model.input("x", {64}), model.constant(testing::floats({}, {41}))});
  model.output(model.node("Floor", {model.node("Abs", {quotient})}));
  EXPECT_EQ(model.run({testing::floats({64}, multiples)})[0], testing::floats({64}, quotients));
}

TEST(Extraction, AGatherCarriesItsConstantIndicesButNotInItsKey) {
  const auto task = [](const Ints& rows) {
    ModelBuilder model;
    model.output(model.node("Gather", {model.input("x", {9, 4}), model.constant(integers(rows))}));
    return program_of(model).tasks.at(0);
  };
  const Task first = task({7, 2, 8, 3});
  const auto indices = std::ranges::find(first.dag.tensors, DType::Int64, &Tensor::dtype);
  ASSERT_NE(indices, first.dag.tensors.end());
  EXPECT_EQ(indices->table, integers({7, 2, 8, 3}));
  EXPECT_EQ(first.key, task({1, 5, 0, 6}).key);
}

TEST(Extraction, ALongChainIsCutIntoTasksOfBoundedSize) {
  ModelBuilder model;
  std::string x = model.input("x", {4});
  for (int i = 0; i < 5000; ++i) x = model.node("Neg", {x});
  model.output(x);
  const Program program = program_of(model);
  for (const Task& task : program.tasks) EXPECT_LE(task.dag.stages.size(), 40);
  EXPECT_THAT(call_names(program), Each(Not(HasSubstr("copy"))));
  const TensorData input = testing::floats({4}, {1, -2, 3, -4});
  EXPECT_EQ(testing::evaluate_program(program, {input})[0], input);
}

TEST(Extraction, ALongChainOfViewsIsFollowed) {
  ModelBuilder model;
  std::string x = model.input("x", {2, 3});
  for (int i = 0; i < 401; ++i) x = reshape(model, transpose(model, x, {1, 0}), {2, 3});  // four of these cancel
  model.output(x);
  EXPECT_EQ(model.run({testing::floats({2, 3}, {1, 2, 3, 4, 5, 6})})[0], testing::floats({2, 3}, {1, 4, 2, 5, 3, 6}));
}

}  // namespace
}  // namespace tilesmith
