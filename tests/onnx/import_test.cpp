#include "onnx/import.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "onnx/fixture.h"

namespace tilesmith {
namespace {

using onnx::TensorProto;
using ::testing::AllOf;
using ::testing::ElementsAre;
using testing::floats;
using testing::graph_of;
using ::testing::HasSubstr;
using testing::integers;
using testing::ModelBuilder;
using testing::refusal;
using ::testing::StartsWith;

TensorData run(const ImportedModel& model, const std::vector<TensorData>& inputs) {
  model.require_complete();
  return testing::evaluate_program(extract_program(model), inputs).at(0);
}

TEST(Sizes, AnUnboundSizeIsNamedWithItsOption) {
  ModelBuilder model;
  model.output(model.node("Add", {model.input("a", {-1, 3}), model.input("b", {-1, 3})}));
  EXPECT_THAT(refusal(model), AllOf(StartsWith("1 test.onnx"), HasSubstr("--dim batch=N"), HasSubstr("batch x 3")));
  EXPECT_EQ(model.import({.dims = {{"batch", 4}}}).type_text(ValueId(2)), "float32[4x3]");
  EXPECT_EQ(model.import({.shapes = {{"b", {5, 3}}}}).type_text(ValueId(0)), "float32[5x3]");

  graph_of(model)
      .mutable_input(0)
      ->mutable_type()
      ->mutable_tensor_type()
      ->mutable_shape()
      ->mutable_dim(1)
      ->set_dim_value(-1);
  EXPECT_THAT(refusal(model, {.dims = {{"batch", 4}}}), HasSubstr("--shape a="));
  graph_of(model).mutable_input(0)->mutable_type()->mutable_tensor_type()->clear_shape();
  EXPECT_THAT(refusal(model), HasSubstr("'a' has no shape"));
  EXPECT_EQ(refusal(model, {.shapes = {{"a", {3}}, {"b", {2, 3}}}}), "0");
}

TEST(Sizes, OptionsThatDoNotFitTheModelAreRefused) {
  ModelBuilder model;
  model.output(model.node("Relu", {model.input("x", {-1, 3})}));
  EXPECT_EQ(refusal(model, {.dims = {{"N", 1}}}), "2 test.onnx: it has no size named 'N'; it has 'batch'");
  EXPECT_EQ(refusal(model, {.shapes = {{"y", {1}}}}), "2 test.onnx: it has no input named 'y'; it has 'x'");
  EXPECT_EQ(refusal(model, {.shapes = {{"x", {2, 4}}}}), "1 test.onnx: the input 'x' is batch x 3, but is given 2x4");
  EXPECT_THAT(refusal(model, {.shapes = {{"x", {2, 3}}}, .dims = {{"batch", 1}}}), HasSubstr("'batch' is set to 1"));
  EXPECT_THAT(refusal(model, {.values = {{"x", integers({1, 2, 3}).reshaped({1, 3})}}}),
              HasSubstr("'x' is float32, but is given int64"));
}

TEST(Sizes, ShapeArithmeticFoldsAwayAndDeclaredOutputsAreDistrusted) {
  ModelBuilder model;
  const std::string x = model.input("x", {-1, 2, 3});
  const std::string rows = model.node("Gather", {model.node("Shape", {x}), model.constant(integers({0}))});
  const std::string shape =
      model.node("Concat", {model.node("Mul", {rows, model.constant(integers({2}))}), model.constant(integers({-1}))},
                 {{"axis", int64_t{0}}});
  model.output(model.node("Reshape", {model.node("Relu", {x}), shape}));
  *graph_of(model).mutable_output(0)->mutable_type() = graph_of(model).input(0).type();
  const Program program = extract_program(model.import({.dims = {{"batch", 4}}}));
  EXPECT_EQ(program.calls.size(), 1);
  EXPECT_EQ(program.buffer(program.outputs.at(0)).shape, (Shape{8, 3}));
}

TEST(Sizes, AnInputIsFixedOnlyWhenItsValueDecidesAShape) {
  ModelBuilder model;
  model.output(model.node("Reshape", {model.input("x", {-1}), model.input("shape", {2}, DType::Int64)}));
  const TensorData x = floats({4}, {1, 2, 3, 4});
  const ImportOptions samples{.values = {{"x", x}, {"shape", integers({2, 2})}}, .values_are_samples = true};
  EXPECT_EQ(model.import(samples).flow.inputs.size(), 2);
  EXPECT_EQ(run(model.import({.values = {{"x", x}, {"shape", integers({2, 2})}}}), {x}), x.reshaped({2, 2}));
  EXPECT_EQ(run(model.import({.constants = {{"x", x}, {"shape", integers({1, 4})}}}), {}), x.reshaped({1, 4}));
}

TEST(Weights, FloatsOfEveryWidthAreRead) {
  const auto converted = [](TensorProto::DataType type, const std::function<void(TensorProto&)>& fill) {
    ModelBuilder model;
    model.output(model.node("Cast", {model.weights({2})}, {{"to", int64_t{TensorProto::FLOAT}}}));
    TensorProto& tensor = *graph_of(model).mutable_initializer(0);
    tensor.clear_raw_data();
    tensor.set_data_type(type);
    fill(tensor);
    const ImportedModel imported = model.import();
    EXPECT_EQ(run(imported, {}), floats({2}, {1.5, -2})) << type;
  };
  converted(TensorProto::FLOAT16, [](auto& t) { t.set_raw_data("\x00\x3e\x00\xc0", 4); });
  converted(TensorProto::FLOAT16, [](auto& t) { t.add_int32_data(0x3e00), t.add_int32_data(0xc000); });
  converted(TensorProto::BFLOAT16, [](auto& t) { t.set_raw_data("\xc0\x3f\x00\xc0", 4); });
  converted(TensorProto::DOUBLE, [](auto& t) { t.add_double_data(1.5), t.add_double_data(-2); });
  converted(TensorProto::FLOAT, [](auto& t) { t.add_float_data(1.5), t.add_float_data(-2); });
}

TEST(Unsupported, EverythingMissingIsInOneListAndTheRestCanBeTuned) {
  ModelBuilder model;
  const std::string product = model.node("MatMul", {model.input("x", {2, 3}), model.weights({3, 4})});
  model.node("Strange", {product}, {"declared"}, {});
  model.node("Strange", {product}, {"undeclared"}, {});
  model.output(model.node("Exp", {"declared"}));
  model.output(model.node("MaxRoiPool", {model.node("Tanh", {"undeclared"})}));
  model.output(model.node("Relu", {"x"}, {{"slope", 1.0F}}));
  model.output(model.node("Identity", {model.constant(integers({1}), "wide")}));
  graph_of(model).mutable_initializer(1)->set_data_type(TensorProto::COMPLEX64);
  *graph_of(model).add_value_info() = graph_of(model).input(0);
  graph_of(model).mutable_value_info(0)->set_name("declared");

  EXPECT_THAT(refusal(model), StartsWith("3 test.onnx"));
  const ImportedModel imported = model.import();
  EXPECT_THAT(imported.unsupported, ElementsAre("Strange: this operator is not supported ('declared', 'undeclared')",
                                                StartsWith("MaxRoiPool: "), StartsWith("Relu: the attribute slope"),
                                                "weights of the type complex64 ('wide')"));
  EXPECT_EQ(std::ranges::count(imported.graph.nodes, "", &GraphNode::unsupported), 4);
  std::vector<std::string> names;
  for (const Task& task : extract_program(imported).tasks) names.push_back(task.name);
  EXPECT_THAT(names, ElementsAre("matmul 2x3>4", "exp 2x3"));
}

TEST(Unsupported, OtherDomainsAndOtherPortTypesAreNamed) {
  ModelBuilder model;
  model.output(model.node("Gelu", {model.input("x", {2})}));
  graph_of(model).mutable_node(0)->set_domain("org.example");
  graph_of(model).mutable_input(0)->mutable_type()->mutable_tensor_type()->set_elem_type(TensorProto::COMPLEX64);
  EXPECT_THAT(model.import().unsupported,
              ElementsAre("an input of the type complex64 ('x')", StartsWith("org.example.Gelu: ")));
}

TEST(Structure, NodesMayBeListedInAnyOrder) {
  ModelBuilder model;
  model.node("Neg", {"positive"}, {"y"}, {});
  model.node("Relu", {model.input("x", {2})}, {"positive"}, {});
  model.output("y");
  EXPECT_EQ(model.run({floats({2}, {3, 4})})[0], floats({2}, {-3, -4}));
}

TEST(Structure, AnIfBecomesTheBranchThatItTakes) {
  ModelBuilder then_branch;
  then_branch.output(then_branch.node("Add", {"x", then_branch.constant(floats({}, {10}))}));
  ModelBuilder else_branch;
  else_branch.output("x");
  ModelBuilder model;
  model.input("x", {2});
  model.node("If", {model.input("flag", {}, DType::Bool)}, {"y"},
             {{"else_branch", OpaqueAttribute{}}, {"then_branch", OpaqueAttribute{}}});
  model.output("y");
  *graph_of(model).mutable_node(0)->mutable_attribute(0)->mutable_g() = graph_of(else_branch);
  *graph_of(model).mutable_node(0)->mutable_attribute(1)->mutable_g() = graph_of(then_branch);

  EXPECT_FALSE(model.import().flow.control.is_straight());
  for (const uint8_t flag : {0, 1}) {
    const ImportedModel imported =
        model.import({.constants = {{"flag", TensorData::of(DType::Bool, {}, std::vector{flag})}}});
    EXPECT_EQ(run(imported, {floats({2}, {1, 2})}), flag != 0 ? floats({2}, {11, 12}) : floats({2}, {1, 2}));
    EXPECT_EQ(imported.graph[imported.graph.outputs.at(0)].name, "y");
  }
}

TEST(Structure, AFunctionTakesAttributesDefaultsAndOverloads) {
  ModelBuilder body;
  body.node("LeakyRelu", {"in"}, {"out"}, {{"alpha", 0.0F}});
  graph_of(body).mutable_node(0)->mutable_attribute(0)->set_ref_attr_name("slope");
  ModelBuilder model;
  const std::string given = model.node("Leak", {model.input("x", {1})}, {{"slope", 0.5F}});
  model.output(model.node("Leak", {model.node("Leak", {given})}));
  graph_of(model).mutable_node(2)->mutable_unknown_fields()->AddLengthDelimited(8, "steep");
  for (onnx::NodeProto& node : *graph_of(model).mutable_node()) node.set_domain("local");
  for (const float fallback : {0.25F, 3.0F}) {
    onnx::FunctionProto& function = *model.proto().add_functions();
    function.set_name("Leak");
    function.set_domain("local");
    function.add_input("in");
    function.add_output("out");
    *function.mutable_node() = graph_of(body).node();
    onnx::AttributeProto slope = graph_of(model).node(0).attribute(0);
    slope.set_f(fallback);
    function.mutable_unknown_fields()->AddLengthDelimited(11, slope.SerializeAsString());
    if (fallback > 1) function.mutable_unknown_fields()->AddLengthDelimited(13, "steep");
  }
  EXPECT_EQ(model.run({floats({1}, {-8})})[0], floats({1}, {-8 * 0.5 * 0.25 * 3}));
}

}  // namespace
}  // namespace tilesmith
