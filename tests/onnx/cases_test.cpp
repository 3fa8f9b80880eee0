// How the sizes of a model fall into cases, and which are refused.
#include "onnx/cases.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "onnx/varying_fixture.h"

namespace tilesmith {
namespace {

using namespace testing;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::SizeIs;

// Gives `x` negated where the condition holds, and else the result of `other_op`.
void add_choice(ModelBuilder& model, const std::string& condition, const std::string& other_op) {
  ModelBuilder yes, no;
  yes.node("Neg", {"x"}, {"yes"}, {});
  yes.output("yes");
  no.node(other_op, {"x"}, {"no"}, {});
  no.output("no");
  add_with_graphs(model, "If", {condition}, "chosen", {{"then_branch", &yes}, {"else_branch", &no}});
  model.output("chosen");
}

TEST(Cases, ASizeBroadcastsWhenItIsOne) {
  ModelBuilder model;
  const std::string a = input(model, "a", {"m", "3"});
  const std::string b = input(model, "b", {"n", "3"});
  model.output(model.node("Add", {a, b}));
  model.output(model.node("Expand", {a, model.node("Shape", {b})}));
  EXPECT_THAT(expect_right_throughout(model, {{"m", {1, 5}}, {"n", {1, 5}}}).cases, SizeIs(3));
  expect_right_throughout(model, {{"m", {0, 3}}, {"n", {0, 4}}});
}

TEST(Cases, ADifferenceOfSizesBroadcastsWhenItIsOne) {
  ModelBuilder model;
  const std::string a = input(model, "a", {"m"});
  const std::string skipped = size_of(model, input(model, "b", {"n"}), 0);
  const std::string rest = model.node("Slice", {a, skipped, list(model, {INT64_MAX})});
  model.output(model.node("Mul", {model.node("Exp", {rest}), model.weights({3})}));
  expect_right_throughout(model, {{"m", {1, 8}}, {"n", {1, 6}}});
}

TEST(Cases, AnEmptyPastHasACaseOfItsOwn) {
  ModelBuilder model;
  const std::string past = input(model, "past", {"batch", "length"});
  model.output(model.node("Concat", {past, input(model, "new", {"batch", "1"})}, {{"axis", int64_t{1}}}));
  model.output(model.node("ReduceSum", {past, list(model, {1})}));
  model.output(model.node("Shape", {model.node("Relu", {past})}));
  const ImportedModel imported = expect_right_throughout(model, {{"batch", {1, 3}}, {"length", {0, 5}}});
  ASSERT_THAT(imported.cases, SizeIs(2));
  EXPECT_EQ(imported.cases[0].variables[1].low, 1);
  EXPECT_EQ(imported.cases[1].variables[1].high, 0);
  expect_right_throughout(model, {{"batch", {0, 2}}, {"length", {0, 2}}});
}

TEST(Cases, SizesChooseABranch) {
  ModelBuilder model;
  const std::string x = input(model, "x", {"m", "n"});
  add_choice(model, model.node("Less", {size_of(model, x, 0), size_of(model, x, 1)}), "Exp");
  EXPECT_THAT(expect_right_throughout(model, {{"m", {1, 6}}, {"n", {1, 6}}}).cases, SizeIs(2));

  ModelBuilder by_parity;
  const std::string odd =
      by_parity.node("Mod", {by_parity.node("Size", {input(by_parity, "x", {"n"})}), scalar(by_parity, 2)});
  add_choice(by_parity, by_parity.node("Equal", {odd, scalar(by_parity, 1)}), "Exp");
  EXPECT_THAT(expect_right_throughout(by_parity, {{"n", {1, 20}}}).cases, SizeIs(2));
}

TEST(Cases, AnUnsupportedBranchRefusesOnlyItsSizes) {
  ModelBuilder model;
  const std::string size = model.node("Size", {input(model, "x", {"n"})});
  add_choice(model, model.node("Less", {size, scalar(model, 3)}), "Unheard");
  const ImportedModel imported = expect_right_throughout(model, {{"n", {1, 9}}});
  EXPECT_THAT(imported.cases.at(1).refusal, HasSubstr("Unheard: this operator is not supported ('no')"));
  EXPECT_THAT(refusal(model, {.dim_ranges = {{"n", {3, 9}}}}), has_status(3, "Unheard"));
}

TEST(Cases, ARequirementNamesItsNodeAndIsMadeOnce) {
  ModelBuilder model;
  const std::string x = input(model, "x", {"n"});
  for (const int64_t width : {6, 3, 2}) {
    model.node("Reshape", {x, list(model, {-1, width})}, {fmt::format("by{}", width)}, {});
    model.output(fmt::format("by{}", width));
  }
  const ImportedModel imported = expect_right_throughout(model, {{"n", {6, 31}}});
  EXPECT_THAT(imported.flow.sizes.required,
              ElementsAre(Field(&SizeCheck::text, "the Reshape node 'by6' needs n to fit the shape [-1, 6]")));
  EXPECT_EQ(imported.cases.at(0).example.at(0) % 6, 0);
  EXPECT_THAT(refusal(model, {.dim_ranges = {{"n", {7, 11}}}}), has_status(1, "the Reshape node 'by6'"));
}

TEST(Cases, AnOutputKeepsOneRank) {
  ModelBuilder model;
  model.output(model.node("Squeeze", {input(model, "x", {"n", "3"})}));
  const ImportedModel imported = model.import({.dim_ranges = {{"n", {1, 4}}}});
  ASSERT_THAT(imported.cases, SizeIs(2));
  EXPECT_THAT(imported.cases[1].refusal, AllOf(HasSubstr("float32[3] there"), HasSubstr("one rank")));
  EXPECT_THAT(imported.cases[1].example, ElementsAre(1));
}

TEST(Cases, SizesPastTheLimitOnCasesAreRefused) {
  ModelBuilder model;
  model.output(model.node("SequenceLength", {model.node("SplitToSequence", {input(model, "x", {"n"})})}));
  const ImportedModel imported = model.import({.dim_ranges = {{"n", {1, kMostCases + 5}}}});
  EXPECT_THAT(imported.other_cases, SizeIs(kMostCases - 1));
  EXPECT_THAT(imported.cases.back().refusal, AllOf(HasSubstr("SplitToSequence"), HasSubstr("narrower ranges")));
}

TEST(Cases, AValueThatDecidesAShapeIsFixedInEveryCase) {
  ModelBuilder model;
  model.output(model.node("Reshape", {input(model, "x", {"n", "2"}), model.input("shape", {1}, DType::Int64)}));
  const ImportedModel imported = model.import({.values = {{"shape", integers({-1})}}, .dim_ranges = {{"n", {0, 4}}}});
  EXPECT_THAT(output_shapes(imported), ElementsAre("2*n"));
  EXPECT_THAT(imported.other_cases.at(0).flow.inputs, SizeIs(1));
}

}  // namespace
}  // namespace tilesmith
