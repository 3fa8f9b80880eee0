// Sequences and optionals are taken apart at import.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "onnx/fixture.h"

namespace tilesmith::testing {
namespace {

using ::testing::ElementsAre;

const TensorData kMatrix = floats({2, 3}, {1, 2, 3, 4, 5, 6});

TEST(Sequences, SplittingTakesOneLengthAListOrNeither) {
  ModelBuilder model;
  model.input("x", {2, 3});
  const Attributes columns = {{"axis", int64_t{-1}}};
  const std::string pairs = model.node("SplitToSequence", {"x", scalar(model, 2)}, columns);
  const std::string listed = model.node("SplitToSequence", {"x", model.constant(integers({1, 0, 2}))}, columns);
  const std::string rows = model.node("SplitToSequence", {"x"}, {{"keepdims", int64_t{0}}});
  model.output(model.node("SequenceAt", {pairs, scalar(model, -1)}));
  model.output(model.node("SequenceAt", {listed, scalar(model, 2)}));
  model.output(model.node("SequenceAt", {rows, scalar(model, 1)}));
  model.output(model.node("SequenceLength", {listed}));
  model.output(model.node("ConcatFromSequence", {rows}, {{"axis", int64_t{-1}}, {"new_axis", int64_t{1}}}));
  EXPECT_THAT(model.run({kMatrix}),
              ElementsAre(floats({2, 1}, {3, 6}), floats({2, 2}, {2, 3, 5, 6}), floats({3}, {4, 5, 6}),
                          integers({3}).reshaped({}), floats({3, 2}, {1, 4, 2, 5, 3, 6})));
}

TEST(Sequences, InsertingAndErasingCountFromEitherEndAndChangeNoEarlierSequence) {
  ModelBuilder model;
  const auto number = [&](float value) { return model.constant(floats({1}, {value})); };
  const auto show = [&](const std::string& sequence) {
    model.output(model.node("ConcatFromSequence", {sequence}, {{"axis", int64_t{0}}}));
  };
  const std::string one = model.node("SequenceInsert", {model.node("SequenceEmpty", {}), model.input("x", {1})});
  const std::string two = model.node("SequenceInsert", {one, number(2)});
  const std::string three = model.node("SequenceInsert", {model.node("Identity", {two}), number(3), scalar(model, -1)});
  show(three);
  show(model.node("SequenceErase", {three}));
  show(model.node("SequenceErase", {three, scalar(model, -3)}));
  show(two);
  EXPECT_THAT(model.run({floats({1}, {1})}),
              ElementsAre(floats({3}, {1, 3, 2}), floats({2}, {1, 3}), floats({2}, {3, 2}), floats({2}, {1, 2})));
}

TEST(Sequences, OnePassesThroughAnIfAndAMap) {
  ModelBuilder branch;
  branch.output("rows");
  ModelBuilder body;
  body.output(body.node("Mul", {body.input("row", {1, 3}), body.node("Add", {body.input("factor", {}), "ten"})}));
  ModelBuilder model;
  model.constant(floats({}, {10}), "ten");
  model.node("SplitToSequence", {model.input("x", {2, 3})}, {"rows"}, {});
  add_with_graphs(model, "If", {model.constant(flags({1}))}, "chosen",
                  {{"then_branch", &branch}, {"else_branch", &branch}});
  add_with_graphs(model, "SequenceMap", {"chosen", model.constant(floats({}, {-8}))}, "mapped", {{"body", &body}});
  model.output(model.node("ConcatFromSequence", {"mapped"}, {{"axis", int64_t{1}}}));
  EXPECT_EQ(model.run({kMatrix})[0], floats({1, 6}, {2, 4, 6, 8, 10, 12}));
}

TEST(Sequences, AnOptionalIsWhatItHolds) {
  ModelBuilder model(18);
  const std::string full = model.node("Optional", {model.input("x", {2, 3})});
  model.output(model.node("OptionalGetElement", {full}));
  model.output(model.node("OptionalHasElement", {full}));
  model.output(model.node("OptionalHasElement", {model.node("Optional", {})}));
  model.output(model.node("OptionalHasElement", {model.node("Optional", {model.node("SequenceEmpty", {})})}));
  const TensorData yes = flags({1}).reshaped({});
  EXPECT_THAT(model.run({kMatrix}), ElementsAre(kMatrix, yes, flags({0}).reshaped({}), yes));
}

TEST(Sequences, MisuseFailsAndWhatNeedsARunIsUnsupported) {
  const auto with = [](const std::string& op, const std::vector<std::string>& inputs) {
    ModelBuilder model;
    model.node("SequenceConstruct", {model.input("x", {2}), "x"}, {"pair"}, {});
    model.constant(integers({2}).reshaped({}), "two");
    model.input("place", {}, DType::Int64);
    model.output(model.node(op, inputs));
    return refusal(model);
  };
  EXPECT_THAT(with("SequenceAt", {"pair", "two"}), has_status(1, "a sequence of 2 tensors has no position 2"));
  EXPECT_THAT(with("SequenceAt", {"x", "two"}), has_status(1, "input 1 is not a sequence"));
  EXPECT_THAT(with("Relu", {"pair"}), has_status(1, "input 1 is not a tensor"));
  EXPECT_THAT(with("SequenceAt", {"pair", "place"}), has_status(3, "--const place=FILE"));
  EXPECT_THAT(with("Identity", {"pair"}), has_status(3, "an output of a sequence"));
}

}  // namespace
}  // namespace tilesmith::testing
