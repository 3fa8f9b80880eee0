// Operators on shapes, and exporters' arithmetic on them, where sizes vary.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "onnx/varying_fixture.h"

namespace tilesmith {
namespace {

using namespace testing;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

std::string cast_to(ModelBuilder& model, const std::string& value, DType dtype) {
  return model.node("Cast", {value}, {{"to", int64_t{traits_of(dtype).onnx}}});
}

std::string joined(ModelBuilder& model, const std::vector<std::string>& parts) {
  return model.node("Concat", parts, {{"axis", int64_t{0}}});
}

TEST(ShapeArithmetic, SplittingHeadsNeedsNoCaseAndNoCheck) {
  ModelBuilder model;
  const std::string x = input(model, "x", {"batch", "length", "6"});
  const std::string shape = joined(model, {size_of(model, x, 0), size_of(model, x, 1), list(model, {-1, 2})});
  const std::string heads = model.node("Transpose", {model.node("Reshape", {x, shape})}, {{"perm", Shape{0, 2, 1, 3}}});
  model.output(model.node("Reshape", {heads, list(model, {0, -1, 2})}));
  model.output(model.node("Flatten", {heads}, {{"axis", int64_t{3}}}));
  const ImportedModel imported = expect_right_throughout(model, {{"batch", {1, 3}}, {"length", {1, 4}}});
  EXPECT_THAT(output_shapes(imported), ElementsAre("batch x 3*length x 2", "3*batch*length x 2"));
  EXPECT_THAT(imported.cases, SizeIs(1));
  EXPECT_THAT(imported.flow.sizes.required, IsEmpty());
}

TEST(ShapeArithmetic, TorchsExpandFoldsAway) {
  ModelBuilder model;
  const std::string x = input(model, "x", {"n", "1"});
  const std::string asked = joined(model, {list(model, {-1}), size_of(model, x, 0)});
  const std::string ones = model.node("ConstantOfShape", {model.node("Shape", {asked})}, {{"value", integers({1})}});
  const std::string is_open = model.node("Equal", {asked, model.node("Neg", {ones})});
  model.output(model.node("Expand", {x, model.node("Where", {is_open, ones, asked})}));
  const ImportedModel imported = expect_right_throughout(model, {{"n", {1, 5}}});
  EXPECT_THAT(output_shapes(imported), ElementsAre("n x n"));
  EXPECT_THAT(imported.cases, SizeIs(1));
}

TEST(ShapeArithmetic, IntegersDivideTowardsZero) {
  ModelBuilder model;
  const std::string x = input(model, "x", {"n"});
  const std::string centred = model.node("Sub", {model.node("Shape", {x}), list(model, {5})});
  const std::string divisors = list(model, {3, -3});
  model.output(model.node("Div", {centred, divisors}));
  model.output(model.node("Mod", {centred, divisors}));
  model.output(model.node("Mod", {centred, divisors}, {{"fmod", int64_t{1}}}));
  model.output(model.node("ReduceProd", {joined(model, {centred, divisors, model.node("Abs", {centred})})}));
  const ImportedModel imported = expect_right_throughout(model, {{"n", {0, 11}}});
  const Dims& quotients = imported.flow[imported.flow.outputs[0].tensor].size_values;
  EXPECT_THAT(shape_at(quotients, SizeValues{1}), ElementsAre(-1, 1));
  for (const FlowPort& output : imported.flow.outputs) EXPECT_THAT(imported.flow[output.tensor].operands(), IsEmpty());
}

TEST(ShapeArithmetic, SizesPassThroughFloatsWhereThatIsExact) {
  for (const auto& [op, constant, rounding, text] :
       std::vector<std::tuple<std::string, float, std::string, std::string>>{{"Mul", 2, "Floor", "2*n"},
                                                                             {"Mul", 0.5, "Floor", "n/2"},
                                                                             {"Div", 7, "Ceil", "(n + 6)/7"},
                                                                             {"Mul", 1.0F / 3, "Identity", "n/3"}}) {
    ModelBuilder model;
    const std::string size = cast_to(model, model.node("Shape", {input(model, "x", {"n"})}), DType::Float32);
    const std::string scaled = model.node(op, {size, model.constant(floats({}, {constant}))});
    model.output(model.node("ConstantOfShape", {cast_to(model, model.node(rounding, {scaled}), DType::Int64)}));
    EXPECT_THAT(output_shapes(expect_right_throughout(model, {{"n", {3, 24}}})), ElementsAre(text));
  }
}

TEST(ShapeArithmetic, AShapeWithNoFormulaIsWorkedOutInEachRun) {
  ModelBuilder model;
  const std::string size = cast_to(model, model.node("Shape", {input(model, "x", {"n"})}), DType::Float32);
  model.output(model.node("ConstantOfShape", {cast_to(model, model.node("Sqrt", {size}), DType::Int64)}));
  const ImportedModel imported = model.import({.dim_ranges = {{"n", {1, 99}}}});
  ASSERT_TRUE(imported.is_complete());
  EXPECT_TRUE(imported.flow.control.has_inner_variable(imported.flow[imported.flow.outputs[0].tensor].shape[0]));
}

TEST(ShapeArithmetic, ASettingThatVariesIsUnsupported) {
  ModelBuilder model;
  const std::string x = input(model, "x", {"n"});
  model.output(model.node("Slice", {x, list(model, {0}), list(model, {9}), list(model, {0}), size_of(model, x, 0)}));
  EXPECT_THAT(refusal(model, {.dim_ranges = {{"n", {1, 4}}}}),
              has_status(3, "Slice: its input 5 varies with the sizes, as [n], where it must be fixed"));
}

TEST(ShapeArithmetic, TheLastOfARangeIsAFormula) {
  ModelBuilder model;
  const std::string past = model.node("Size", {input(model, "a", {"past"})});
  const std::string total = model.node("Add", {past, model.node("Size", {input(model, "b", {"n"})})});
  const std::string positions = model.node("Range", {past, total, scalar(model, 1)});
  model.output(model.node("ConstantOfShape", {model.node("Gather", {positions, list(model, {-1})})}));
  model.output(model.node("Range", {total, scalar(model, 1), scalar(model, -2)}));
  EXPECT_EQ(output_shapes(expect_right_throughout(model, {{"past", {0, 5}}, {"n", {1, 4}}}))[0], "past + n - 1");
}

TEST(ShapeArithmetic, SlicesAreRightAtEverySize) {
  std::mt19937 random(16);
  const std::vector<int64_t> ends = {INT64_MIN, INT64_MAX, INT64_MIN + 1, -4, -2, -1, 0, 1, 3, 5};
  for (int trial = 0; trial < 60; ++trial) {
    SCOPED_TRACE(trial);
    ModelBuilder model;
    std::string x = input(model, "x", {"2", "n"});
    const std::string other = size_of(model, input(model, "y", {"m"}), 0);
    const auto position = [&] {
      const std::string fixed = list(model, {ends[random() % ends.size()]});
      const std::vector<std::string> choices = {fixed, fixed, other, model.node("Neg", {other}),
                                                model.node("Sub", {size_of(model, x, 1), other})};
      return choices[random() % choices.size()];
    };
    for (int depth = 0; depth <= trial % 2; ++depth) {
      const int64_t step = Shape{1, 1, 1, 2, -1, -3}[random() % 6];
      x = model.node("Slice", {x, position(), position(), list(model, {1}), list(model, {step})});
    }
    model.output(model.node("Neg", {x}));
    expect_right_throughout(model, {{"n", {0, 6}}, {"m", {0, 2}}});
  }
}

TEST(ShapeArithmetic, ATableIsSlicedToTheLength) {
  ModelBuilder model;
  const std::string x = input(model, "x", {"length", "2"});
  model.output(
      model.node("Add", {x, model.node("Slice", {model.weights({5, 2}), list(model, {0}), size_of(model, x, 0)})}));
  EXPECT_THAT(expect_right_throughout(model, {{"length", {1, 5}}}).cases, SizeIs(1));
  expect_right_throughout(model, {{"length", {0, 7}}});
}

TEST(ShapeArithmetic, SplitsAreRightAtEverySize) {
  for (const int opset : {13, 18}) {
    ModelBuilder model(opset);
    model.node("Split", {input(model, "x", {"n", "2"})}, {"a", "b", "c"}, {});
    for (const char* name : {"a", "b", "c"}) model.output(name);
    expect_right_throughout(model, {{"n", {0, 13}}});
  }
  ModelBuilder model;
  const std::string x = input(model, "x", {"n"});
  const std::string rest = model.node("Sub", {size_of(model, x, 0), list(model, {2})});
  model.node("Split", {x, joined(model, {rest, list(model, {2})})}, {"a", "b"}, {});
  const std::string pieces = model.node("SplitToSequence", {"a", scalar(model, 2)});
  model.output(model.node("Add", {"b", model.node("SequenceAt", {pieces, scalar(model, -1)})}));
  expect_right_throughout(model, {{"n", {0, 8}}});
}

TEST(ShapeArithmetic, AZeroInAShapeKeepsTheInputsSize) {
  ModelBuilder model;
  const std::string x = input(model, "x", {"2", "6"});
  model.output(
      model.node("Reshape", {x, joined(model, {size_of(model, input(model, "y", {"n"}), 0), list(model, {-1})})}));
  expect_right_throughout(model, {{"n", {0, 13}}});
}

TEST(ShapeArithmetic, AConstantIndexNeedsItsPlace) {
  ModelBuilder model;
  const std::string x = input(model, "x", {"n", "2"});
  model.output(model.node("Gather", {x, list(model, {2, -4, 0})}));
  model.output(model.node("Gather", {model.weights({7}), size_of(model, x, 0)}));
  expect_right_throughout(model, {{"n", {0, 8}}});
}

}  // namespace
}  // namespace tilesmith
