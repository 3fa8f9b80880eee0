// A model is refused only for what its outputs need and cannot be known at import, and then all of that is listed.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "graph/folding.h"
#include "onnx/fixture.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

TEST(Unneeded, WhatNoOutputNeedsIsLeftOutWithANotice) {
  ModelBuilder taken;
  taken.node("Strange", {"x"}, {"idle"}, {});
  taken.node("Neg", {"x"}, {"negative"}, {});
  taken.output("negative");
  ModelBuilder passed_over;
  passed_over.output("for_the_other_branch");
  ModelBuilder model;
  model.node("Strange", {model.input("x", {2})}, {"for_the_other_branch"}, {});
  model.node("NonZero", {"x"}, {"places"}, {});
  model.node("Gather", {"x", model.node("Cast", {"x"}, {{"to", int64_t{onnx::TensorProto::INT64}}})});
  add_with_graphs(model, "If", {model.constant(flags({1}))}, "y",
                  {{"then_branch", &taken}, {"else_branch", &passed_over}});
  model.output("y");

  const TensorData x = floats({2}, {1, -200});
  EXPECT_EQ(model.run({x})[0], floats({2}, {-1, 200}));
  const ImportedModel imported = model.import({.values = {{"x", x}}});
  EXPECT_EQ(imported.flow.inputs.size(), 1) << "an idle node fixes no input";
  EXPECT_EQ(extract_program(imported).calls.size(), 1);
  EXPECT_THAT(imported.notices, ElementsAre(HasSubstr("left out ('for_the_other_branch', 'places', 'idle')")));
}

TEST(Unneeded, ANodeWhoseDeclaredShapeChoosesABranchIsNeeded) {
  ModelBuilder branch;
  branch.output("x");
  ModelBuilder model;
  model.node("Strange", {model.input("x", {2})}, {"declared"}, {});
  *graph_of(model).add_value_info() = graph_of(model).input(0);
  graph_of(model).mutable_value_info(0)->set_name("declared");
  const std::string is_pair = model.node("Equal", {model.node("Size", {"declared"}), scalar(model, 2)});
  add_with_graphs(model, "If", {is_pair}, "y", {{"then_branch", &branch}, {"else_branch", &branch}});
  model.output("y");
  EXPECT_THAT(refusal(model), has_status(3, "Strange"));
}

TEST(Unsupported, TheListHasWhatBodiesAndBranchesNeed) {
  ModelBuilder inner;
  inner.node("Deepest", {"outside"}, {"a"}, {});
  inner.node("Idle", {"x"}, {"b"}, {});
  inner.output("a");
  ModelBuilder body;
  body.node("NonZero", {body.input("carried", {2})}, {"of_data"}, {});
  body.node("NonZero", {body.node("Shape", {"carried"})}, {"of_shape"}, {});
  add_with_graphs(body, "Scan", {"of_data", "of_shape"}, "scanned", {{"body", &inner}});
  body.output("scanned");
  ModelBuilder then_branch;
  add_with_graphs(then_branch, "Loop", {"", "", "x"}, "looped", {{"body", &body}});
  then_branch.output("looped");
  ModelBuilder else_branch;
  else_branch.node("Relu", {"x"}, {"bent"}, {{"slope", 1.0F}});
  else_branch.output("bent");
  ModelBuilder model;
  model.node("Outer", {model.input("x", {2})}, {"outside"}, {});
  add_with_graphs(model, "If", {model.input("flag", {}, DType::Bool)}, "y",
                  {{"then_branch", &then_branch}, {"else_branch", &else_branch}});
  model.output("y");
  EXPECT_THAT(model.import().unsupported,
              UnorderedElementsAre(HasSubstr("Outer: "), HasSubstr("--const flag=FILE"),
                                   HasSubstr("Relu: the attribute slope ('bent')"), HasSubstr("Deepest: ")));
}

TEST(Unsupported, OpenSizesAreAskedForBeforeWhatTheyWouldMakeConstant) {
  ModelBuilder strange;
  strange.output(strange.node("Strange", {"x"}));
  ModelBuilder plain;
  plain.output("places");
  ModelBuilder model;
  const std::string shape = model.node("Shape", {model.input("x", {-1})});
  model.node("NonZero", {model.node("ConstantOfShape", {shape}, {{"value", integers({1})}})}, {"places"}, {});
  add_with_graphs(model, "If", {model.node("Equal", {shape, scalar(model, 1)})}, "y",
                  {{"then_branch", &strange}, {"else_branch", &plain}});
  model.output("y");
  EXPECT_THAT(refusal(model), has_status(1, "--dim batch=N"));
  EXPECT_EQ(evaluate_program(extract_program(model.import({.dims = {{"batch", 3}}})), {floats({3}, {0, 0, 0})})[0],
            integers({0, 1, 2}).reshaped({1, 3}));
}

TEST(DataSized, NonZeroAndCompressWorkOnConstants) {
  ModelBuilder model;
  model.input("x", {2, 3});
  model.output(model.node("NonZero", {model.constant(floats({2, 3}, {0, kNan, -0.0F, 2, 0, 1e-40F}))}));
  model.output(model.node("NonZero", {model.constant(flags({0, 0}))}));
  model.output(model.node("Compress", {"x", model.constant(flags({1, 0, 1}))}, {{"axis", int64_t{-1}}}));
  model.output(model.node("Compress", {"x", model.constant(flags({0, 1, 0, 1, 1}))}));
  model.output(model.node("Compress", {"x", model.constant(flags({0}))}, {{"axis", int64_t{0}}}));
  EXPECT_THAT(model.run({floats({2, 3}, {1, 2, 3, 4, 5, 6})}),
              ElementsAre(integers({0, 1, 1, 1, 0, 2}).reshaped({2, 3}), integers({}).reshaped({1, 0}),
                          floats({2, 2}, {1, 3, 4, 6}), floats({3}, {2, 4, 5}), floats({0, 3}, {})));
}

TEST(DataSized, UniqueSortsOrKeepsTheOrderOfValuesAndOfSlices) {
  const auto unique = [](const TensorData& x, const Attributes& attributes) {
    ModelBuilder model;
    const std::vector<std::string> outputs = {"y", "first", "inverse", "counts"};
    model.node("Unique", {model.constant(x)}, outputs, attributes);
    for (const std::string& name : outputs) model.output(name);
    return model.run({});
  };
  const int64_t big = int64_t{1} << 60;  // beyond what a double tells apart
  EXPECT_THAT(
      unique(integers({big + 1, -3, big, -3}), {}),
      ElementsAre(integers({-3, big, big + 1}), integers({1, 2, 0}), integers({2, 0, 1, 0}), integers({2, 1, 1})));
  EXPECT_THAT(unique(floats({2, 2}, {2, -1, -1, -5}), {{"sorted", int64_t{0}}}),
              ElementsAre(floats({3}, {2, -1, -5}), integers({0, 1, 3}), integers({0, 1, 1, 2}), integers({1, 2, 1})));
  EXPECT_THAT(unique(floats({2, 3}, {1, 1, 1, 7, -7, 7}), {{"axis", int64_t{1}}}),
              ElementsAre(floats({2, 2}, {1, 1, -7, 7}), integers({1, 0}), integers({1, 0, 1}), integers({1, 2})));
  EXPECT_EQ(unique(floats({5}, {kNan, 0, -0.0F, kNan, -1}), {})[3], integers({1, 2, 2}));
}

TEST(DataSized, GivenValuesAreFixedForNonMaxSuppression) {
  ModelBuilder model;
  model.output(model.node("NonMaxSuppression",
                          {model.input("boxes", {1, 4, 4}), model.input("scores", {1, 2, 4}), scalar(model, 3),
                           model.constant(floats({}, {0.5})), model.constant(floats({}, {0.25}))}));
  // The second covers half of the first, which is not too much. The third is the first, by its other corners.
  const TensorData boxes = floats({1, 4, 4}, {0, 0, 2, 2, 0, 0, 2, 1, 2, 2, 0, 0, 5, 5, 6, 6});
  const TensorData scores = floats({1, 2, 4}, {0.9F, 0.5, 0.9F, 0.25, 0.3F, 0.1F, 0.4F, 0.8F});
  const ImportedModel imported = model.import({.values = {{"boxes", boxes}, {"scores", scores}}});
  imported.require_complete();
  EXPECT_EQ(evaluate_program(extract_program(imported), {})[0],
            integers({0, 0, 0, 0, 0, 1, 0, 1, 3, 0, 1, 2}).reshaped({4, 3}));
}

// 2x3, with 5 and 7 at the indices.
onnx::SparseTensorProto sparse(const TensorData& indices) {
  ModelBuilder parts;
  parts.constant(floats({2}, {5, 7}), "sparse");
  parts.constant(indices);
  onnx::SparseTensorProto tensor;
  *tensor.mutable_values() = graph_of(parts).initializer(0);
  *tensor.mutable_indices() = graph_of(parts).initializer(1);
  for (const int64_t size : {2, 3}) tensor.add_dims(size);
  return tensor;
}

TEST(Sparse, WeightsAndConstantsTakePositionsOrCoordinates) {
  ModelBuilder model;
  *graph_of(model).add_sparse_initializer() = sparse(integers({1, 5}));
  model.output(model.node("Add", {"sparse", model.node("Constant", {})}));
  onnx::AttributeProto& attribute = *graph_of(model).mutable_node(0)->add_attribute();
  attribute.set_name("sparse_value");
  attribute.set_type(onnx::AttributeProto::SPARSE_TENSOR);
  *attribute.mutable_sparse_tensor() = sparse(integers({0, 1, 1, 0}).reshaped({2, 2}));
  EXPECT_EQ(model.run({})[0], floats({2, 3}, {0, 10, 0, 7, 0, 7}));

  const auto with_indices = [&](const TensorData& indices) {
    *graph_of(model).mutable_sparse_initializer(0) = sparse(indices);
    return refusal(model);
  };
  EXPECT_THAT(with_indices(integers({1, 6})), has_status(1, "'sparse' has the index 6"));
  EXPECT_THAT(with_indices(integers({0, 3, 1, 0}).reshaped({2, 2})), has_status(1, "the index 3"));
  EXPECT_THAT(with_indices(integers({1, 1})), has_status(1, "an index twice"));
  EXPECT_THAT(with_indices(integers({1, 2, 3})), has_status(1, "has 2 values"));
}

// The depth of a OneHot, which is 3, comes out of products of `x`, whose rows hold 256 ones.
void add_deep_code(ModelBuilder& model, std::string x, int products) {
  const std::string mean = model.constant(floats({256, 256}, std::vector(256 * 256, 1.0F / 256)));
  for (int i = 0; i < products; ++i) x = model.node("MatMul", {x, mean});
  const std::string one = model.node("ReduceMax", {x}, {{"keepdims", int64_t{0}}});
  const std::string three = model.node("Mul", {one, model.constant(floats({}, {3}))});
  model.output(model.node("OneHot", {scalar(model, 1), three, model.constant(floats({2}, {0, 2}))}));
}

TensorData ones(int64_t rows) { return floats({rows, 256}, std::vector(rows * 256, 1.0F)); }

TEST(Folding, FixingAnInputIsAdvisedOnlyWhereItWorks) {
  ModelBuilder model;
  add_deep_code(model, model.input("x", {-1, 256}), 4);
  EXPECT_THAT(refusal(model, {.dims = {{"batch", 2}}}), AllOf(has_status(3, "OneHot"), Not(HasSubstr("--const"))))
      << "it would leave nothing to compute";
  model.output(model.node("Relu", {model.input("other", {1})}));
  EXPECT_THAT(refusal(model, {.dims = {{"batch", 2}}}), has_status(3, "--const x=FILE"));
  const ImportedModel fixed = model.import({.constants = {{"x", ones(2)}}});
  EXPECT_EQ(evaluate_program(extract_program(fixed), {floats({1}, {1})})[0], floats({3}, {0, 2, 0}));

  EXPECT_THAT(refusal(model, {.dims = {{"batch", 4096}}}), AllOf(has_status(3, "OneHot"), Not(HasSubstr("--const"))));
  EXPECT_THAT(refusal(model, {.values = {{"x", ones(4096)}}}), has_status(3, "known only when the model runs"));
  EXPECT_THAT(refusal(model, {.constants = {{"x", ones(4096)}}}), has_status(3, "takes too long to compute at import"));
}

TEST(Folding, PastItsBudgetWorkIsLeftForRunsAndShapesAreStillSettled) {
  Dataflow flow{.folded_work = kFoldingBudget};
  FlowBuilder builder(flow);
  Array x = builder.constant(ones(256));
  for (int i = 0; i < 20; ++i) x = builder.apply(Op::Add, {x, builder.scalar(DType::Float32, 1)});
  EXPECT_FALSE(builder.is_constant(x));
  EXPECT_TRUE(is_at_hand(builder.definition(builder.apply(Op::Neg, {builder.scalar(DType::Int64, 1)}))));
  settle(flow, plan_settlement(flow, x.id), [](double) {});
  EXPECT_EQ(builder.known(x), floats({256, 256}, std::vector(256 * 256, 21.0F)));
}

TEST(Folding, SlowWorkReportsProgressAndCanBeStopped) {
  struct Stopped {};
  const ImportProgress stop = [](std::string_view activity, int64_t done, int64_t total) {
    EXPECT_EQ(activity, "folding constants");
    EXPECT_LT(done, total);
    throw Stopped();
  };
  ModelBuilder model;
  add_deep_code(model, model.input("x", {-1, 256}), 1);
  EXPECT_TRUE(import_onnx(model.bytes(), "quick", {.constants = {{"x", ones(1)}}}, stop).is_complete());
  EXPECT_THROW(import_onnx(model.bytes(), "slow", {.constants = {{"x", ones(512)}}}, stop), Stopped);
}

}  // namespace
}  // namespace tilesmith::testing
