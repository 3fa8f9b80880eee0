// Graphs that are cut at their tensors.
#include "onnx/cut.h"

#include "base/files.h"
#include "onnx/fixture.h"

namespace tilesmith::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Names = std::vector<std::string>;

// y = neg(left) + right * gain, where left and right are the halves of relu(x).
void add_halves(ModelBuilder& model, const std::string& op = "Relu") {
  model.node(op, {model.input("x", {-1, 4})}, {"positive"}, {});
  model.node("Split", {"positive"}, {"left", "right"}, {{"axis", int64_t{1}}});
  model.node("Neg", {"left"}, {"negative"}, {});
  model.node("Mul", {"right", model.constant(floats({2}, {10, 100}), "gain")}, {"scaled"}, {});
  model.node("Add", {"negative", "scaled"}, {"y"}, {});
  model.output("y");
}

Names inputs_of(const ImportedModel& model) {
  Names texts;
  for (const ValueId input : model.graph.inputs)
    texts.push_back(model.graph[input].name + " " + model.type_text(input));
  return texts;
}

TEST(Cut, AStartHasTheShapeThatTheGraphBeforeItGives) {
  ModelBuilder model;
  add_halves(model);
  EXPECT_THAT(inputs_of(model.import({.dims = {{"batch", 3}}, .start_at = {"right", "negative"}})),
              ElementsAre("right float32[3x2]", "negative float32[3x2]"));
  EXPECT_THAT(inputs_of(model.import({.shapes = {{"x", {5, 4}}}, .start_at = {"positive"}})),
              ElementsAre("positive float32[5x4]"));
  EXPECT_THAT(refusal(model, {.start_at = {"positive"}}), has_status(1, "--dim batch=N"));
  EXPECT_THAT(refusal(model, {.shapes = {{"positive", {1, 6}}}, .dims = {{"batch", 1}}, .start_at = {"positive"}}),
              has_status(1, "but is given 1x6"));
}

TEST(Cut, ANodeStaysForItsOtherOutputAndAWeightCanBeAStart) {
  ModelBuilder model;
  add_halves(model);
  const ImportedModel part = model.import({.dims = {{"batch", 1}}, .start_at = {"left", "gain"}});
  EXPECT_THAT(inputs_of(part), ElementsAre("x float32[1x4]", "left float32[1x2]", "gain float32[2]"));
  EXPECT_THAT(evaluate_program(extract_program(part),
                               {floats({1, 4}, {1, 2, 3, 4}), floats({1, 2}, {50, 60}), floats({2}, {2, 3})}),
              ElementsAre(floats({1, 2}, {-44, -48})));
}

TEST(Cut, KeepsWhatABranchReadsFromOutside) {
  ModelBuilder model, branch;
  model.node("Neg", {model.input("x", {2})}, {"outer"}, {});
  branch.node("Abs", {"outer"}, {"inner"}, {});
  branch.output("inner");
  add_with_graphs(model, "If", {model.constant(flags({1}))}, "chosen",
                  {{"then_branch", &branch}, {"else_branch", &branch}});
  model.output(model.node("Frobnicate", {"chosen"}));
  EXPECT_THAT(evaluate_program(extract_program(model.import({.stop_at = {"chosen"}})), {floats({2}, {3, -4})}),
              ElementsAre(floats({2}, {3, 4})));
  EXPECT_THAT(refusal(model, {.stop_at = {"inner"}}), has_status(2, "outside functions and branches"));
}

TEST(Cut, AWrongNameIsAUsageError) {
  ModelBuilder model;
  add_halves(model);
  EXPECT_THAT(refusal(model, {.stop_at = {"tive"}}), has_status(2, "it has 'positive', 'negative'"));
  EXPECT_THAT(refusal(model, {.start_at = {"scaled"}, .stop_at = {"negative"}}), has_status(2, "no output of the cut"));
  EXPECT_THAT(refusal(model, {.dims = {{"length", 1}}, .stop_at = {"left"}}), has_status(2, "no size named 'length'"));
}

TEST(Cut, UnsupportedNodesAreLeftOutOnEitherSide) {
  const TemporaryFolder folder;
  const auto cuts = [&](const ModelBuilder& model) {
    write_file(folder.path() / "m.onnx", model.bytes());
    return cuts_around_unsupported(import_onnx(folder.path() / "m.onnx", {.dims = {{"batch", 1}}}), {});
  };
  ModelBuilder first;
  add_halves(first, "Frobnicate");
  EXPECT_THAT(cuts(first), ElementsAre(Cut{{"positive"}, {}}));

  // A sequence cannot be an output, so the cut comes before it.
  ModelBuilder last;
  add_halves(last);
  last.output(last.node("Frobnicate", {last.node("SequenceConstruct", {"scaled"})}));
  EXPECT_THAT(cuts(last), ElementsAre(Cut{{}, {"scaled", "y"}}));
}

TEST(Cut, AFileForAnotherRuntimeTakesItsExternalDataAlong) {
  const TemporaryFolder home, away;
  ModelBuilder model;
  add_halves(model);
  onnx::TensorProto& gain = *graph_of(model).mutable_initializer(0);
  write_file(home.path() / "gain.bin", gain.raw_data());
  gain.clear_raw_data();
  gain.set_data_location(onnx::TensorProto::EXTERNAL);
  gain.add_external_data()->set_key("location");
  gain.mutable_external_data(0)->set_value("gain.bin");
  write_file(home.path() / "m.onnx", model.bytes());

  const ImportOptions options{.dims = {{"batch", 1}}, .start_at = {"right"}, .stop_at = {"scaled"}};
  const CutFile file = write_cut_onnx(home.path() / "m.onnx", options, away.path());
  EXPECT_THAT(file.inputs, ElementsAre("right"));
  const ImportedModel part = import_onnx(file.path);
  EXPECT_THAT(part.notices, IsEmpty());
  EXPECT_THAT(evaluate_program(extract_program(part), {floats({1, 2}, {1, 2})}),
              ElementsAre(floats({1, 2}, {10, 200})));
}

}  // namespace
}  // namespace tilesmith::testing
