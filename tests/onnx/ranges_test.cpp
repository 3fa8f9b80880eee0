// The options that give ranges, typical sizes and state.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "onnx/varying_fixture.h"

namespace tilesmith {
namespace {

using namespace testing;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

std::vector<std::string> input_shapes(const ImportedModel& model) {
  std::vector<std::string> shapes;
  for (const Dims& shape : model.input_shapes) shapes.push_back(dims_text(shape));
  return shapes;
}

// Two layers' caches, and a mask as long as they become, which the file calls `total`.
void add_decoder(ModelBuilder& model, const std::string& total) {
  const std::string tokens = input(model, "tokens", {"1", "new"});
  const std::string mask = input(model, "mask", {"1", total});
  for (const std::string layer : {"0", "1"}) {
    const std::string present = "present." + layer;
    model.node("Concat", {input(model, "past." + layer, {"1", "past"}), tokens}, {present}, {{"axis", int64_t{1}}});
    model.output(present);
    declare(*graph_of(model).mutable_output()->rbegin(), {"1", total});
  }
  model.output(model.node("Mul", {"present.1", mask}));
}

const Ranges kDecoderRanges = {{"new", {1, 64}}, {"past", {0, 255}}};

TEST(Ranges, AnUnnamedSizeIsNamedAfterItsInput) {
  ModelBuilder model;
  model.output(model.node("Relu", {input(model, "x", {"?", "side", "side"})}));
  model.output(model.node("Relu", {input(model, "y", {"side"})}));
  EXPECT_THAT(input_shapes(model.import({.shape_ranges = {{"x", {{1, 2}, {3, 9}, {3, 9}}}}})),
              ElementsAre("x.0 x side x x.2", "side"));
}

TEST(Ranges, ARangeOutranksASamplesShape) {
  ModelBuilder model;
  model.output(model.node("Add", {input(model, "x", {"n", "m"}), input(model, "y", {"n", "1"})}));
  const std::map<std::string, TensorData> values = {{"x", random_floats({2, 3}, 0)}, {"y", random_floats({2, 1}, 0)}};
  EXPECT_THAT(input_shapes(model.import({.values = values, .dim_ranges = {{"n", {1, 4}}}})),
              ElementsAre("n x 3", "n x 1"));
  EXPECT_THAT(input_shapes(model.import({.values = values, .shape_ranges = {{"y", {{1, 4}, {1, 1}}}}})),
              ElementsAre("n x 3", "n x 1"));
}

TEST(Ranges, ARangeOfOneValueIsAFixedSize) {
  ModelBuilder model;
  model.output(model.node("Relu", {input(model, "x", {"n"})}));
  const ImportedModel imported = model.import({.dim_ranges = {{"n", {3, 3}}}});
  EXPECT_THAT(output_shapes(imported), ElementsAre("3"));
  EXPECT_THAT(imported.cases, SizeIs(0));
}

TEST(Ranges, OptionsThatDoNotFitAreRefused) {
  ModelBuilder model;
  model.output(model.node("Relu", {input(model, "x", {"n", "3"})}));
  const Ranges ranges = {{"n", {1, 4}}};
  EXPECT_THAT(refusal(model, {.dim_ranges = {{"m", {1, 4}}}}), has_status(2, "no size named 'm'"));
  EXPECT_THAT(refusal(model, {.dim_ranges = {{"n", {4, 1}}}}), has_status(2, "cannot range over 4..1"));
  EXPECT_THAT(refusal(model, {.shape_ranges = {{"x", {{1, 4}, {1, 3}}}}}),
              has_status(1, "n x 3, but is given 1..4x1..3"));
  EXPECT_THAT(refusal(model, {.dim_ranges = ranges, .typical = {{"n", {5}}}}), has_status(2, "5 is outside its range"));
  EXPECT_THAT(refusal(model, {.dim_ranges = ranges, .typical = {{"m", {1}}}}), has_status(2, "those that do are 'n'"));
  EXPECT_THAT(refusal(model, {.dim_ranges = {{"n", {1, kLargestSizeVariable}}}}), "0");
  model.output(model.node("MatMul", {"x", model.node("Transpose", {"x"})}));
  EXPECT_THAT(refusal(model, {.dim_ranges = {{"n", {1, 1 << 20}}}}), has_status(1, "at the high ends of the ranges"));
}

TEST(Ranges, TypicalSizesSpreadOverTheRangeAndABatchIncludesOne) {
  ModelBuilder model;
  model.output(model.node("Relu", {input(model, "x", {"batch", "length", "side", "narrow"})}));
  const Ranges ranges = {{"batch", {1, 8}}, {"length", {1, 512}}, {"side", {32, 960}}, {"narrow", {101, 103}}};
  EXPECT_THAT(model.import({.dim_ranges = ranges}).typical,
              ElementsAre(Shape{1, 4}, Shape{16, 64, 256}, Shape{128, 256, 768}, Shape{102}));
  EXPECT_EQ(model.import({.dim_ranges = ranges, .typical = {{"side", {96, 33, 96}}}}).typical[2], (Shape{33, 96}));
}

TEST(Ranges, ACutKeepsThem) {
  ModelBuilder model;
  const std::string x = input(model, "x", {"n", "m"});
  model.node("Concat", {x, x}, {"twice"}, {{"axis", int64_t{1}}});
  model.output(model.node("Relu", {"twice"}));
  const Ranges ranges = {{"n", {1, 4}}, {"m", {2, 5}}};
  EXPECT_THAT(output_shapes(model.import({.stop_at = {"twice"}, .dim_ranges = ranges})), ElementsAre("n x 2*m"));
  const ImportedModel rest = model.import({.start_at = {"twice"}, .dim_ranges = ranges, .typical = {{"twice.1", {6}}}});
  EXPECT_THAT(rest.variables, ElementsAre(FieldsAre(0, "n", 1, 4, 4), FieldsAre(1, "twice.1", 4, 10, 6)));
}

TEST(TiedSizes, AMaskIsAsLongAsTheCacheBecomesWhateverItsName) {
  for (const std::string total : {"past + new", "past + 1", "total"}) {
    ModelBuilder model;
    add_decoder(model, total);
    const ImportedModel imported = model.import({.dim_ranges = kDecoderRanges});
    EXPECT_THAT(input_shapes(imported), ElementsAre("1 x new", "1 x (new + past)", "1 x past", "1 x past")) << total;
    EXPECT_THAT(imported.cases, SizeIs(2));
    EXPECT_EQ(imported.typical.at(0).front(), 1);
  }
}

TEST(TiedSizes, AnOptionForOneLimitsTheRuns) {
  for (const std::string total : {"past + 1", "total"}) {
    ModelBuilder model;
    add_decoder(model, total);
    ImportOptions options{.dim_ranges = kDecoderRanges, .states = {{"present.*", "past.*"}}};
    options.dim_ranges[total] = {1, 256};
    const ImportedModel imported = model.import(options);
    EXPECT_THAT(imported.variables, SizeIs(2));
    ASSERT_THAT(imported.flow.sizes.required, ElementsAre(Field(&SizeCheck::text, HasSubstr("the range 1..256"))));
    EXPECT_EQ(imported.flow.sizes.required[0].holds.at(SizeValues{6, 250}), 1);
    EXPECT_EQ(imported.flow.sizes.required[0].holds.at(SizeValues{7, 250}), 0);
  }
}

TEST(TiedSizes, ANameIsOtherwiseTheFormulaThatItSpells) {
  ModelBuilder model;
  model.output(model.node("Relu", {input(model, "x", {"n", "2*(n - 1) + n//2"})}));
  EXPECT_THAT(shape_at(model.import({.dim_ranges = {{"n", {2, 9}}}}).input_shapes.at(0), SizeValues{5}),
              ElementsAre(5, 10));
  EXPECT_THAT(model.import({.dim_ranges = {{"n", {2, 9}}, {"2*(n - 1) + n//2", {1, 3}}}}).variables, SizeIs(2));
}

TEST(TiedSizes, ASizeThatNothingDecidesStaysOpen) {
  ModelBuilder model;
  model.output(model.node("Relu", {input(model, "x", {"n", "m"})}));
  declare(*graph_of(model).mutable_output(0), {"n", "m"});
  EXPECT_THAT(refusal(model, {.dim_ranges = {{"n", {1, 4}}}}), has_status(1, "--dim m=N"));

  ModelBuilder decoder;
  add_decoder(decoder, "past + 1");
  EXPECT_THAT(decoder.import({.dim_ranges = {{"new", {1, 4}}}}).unbound,
              ::testing::Each(Field(&UnboundSize::symbol, "past")));
}

TEST(States, APatternPairsOutputsWithInputs) {
  ModelBuilder model;
  add_decoder(model, "total");
  const ImportedModel imported = model.import({.dim_ranges = kDecoderRanges, .states = {{"present.*", "past.*"}}});
  EXPECT_THAT(imported.flow.states, ElementsAre(FieldsAre(0, 2), FieldsAre(1, 3)));
  EXPECT_THAT(imported.other_cases.at(0).flow.states, SizeIs(2));
  EXPECT_THAT(imported.warnings, SizeIs(0));
  EXPECT_THAT(
      model.import({.dim_ranges = {{"new", {1, 2}}, {"past", {1, 9}}}, .states = {{"present.*", "past.*"}}}).warnings,
      ElementsAre(HasSubstr("cannot start empty")));
}

TEST(States, OneThatDoesNotFitIsAUsageError) {
  ModelBuilder model;
  add_decoder(model, "total");
  model.node("Cast", {"tokens"}, {"whole"}, {{"to", int64_t{onnx::TensorProto::INT32}}});
  model.output("whole");
  const auto with = [&](std::vector<std::pair<std::string, std::string>> states) {
    return refusal(model, {.dim_ranges = kDecoderRanges, .states = std::move(states)});
  };
  EXPECT_THAT(with({{"present.*", "past.0"}}), has_status(2, "one * on each side"));
  EXPECT_THAT(with({{"future.*", "past.*"}}), has_status(2, "no output that fits 'future.*'"));
  EXPECT_THAT(with({{"present.*", "old.*"}}), has_status(2, "no input named 'old.0'"));
  EXPECT_THAT(with({{"present.*", "past.*"}, {"whole", "past.1"}}),
              has_status(2, "'present.1' already feeds 'past.1'"));
  EXPECT_THAT(with({{"whole", "past.0"}}),
              has_status(2, "the output is int32[1 x new], but the input is float32[1 x past]"));
  EXPECT_THAT(refusal(model, {.dims = {{"new", 1}, {"past", 4}, {"total", 5}}, .states = {{"present.*", "past.*"}}}),
              has_status(2, "a size that grows needs a range"));
}

}  // namespace
}  // namespace tilesmith
