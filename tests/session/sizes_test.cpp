// Sizes as people write them, and as a model's names suggest them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/files.h"
#include "session/size_guess.h"
#include "session/size_options.h"
#include "session/sized_models.h"
#include "session/tensor_files.h"

namespace tilesmith::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class NamedModel : public ::testing::Test {
 protected:
  ModelPtr open(const Bytes& content, const RememberedSizes& sizes = {}) const {
    write_file(folder_.path() / "model.onnx", content);
    return open_model((folder_.path() / "model.onnx").string(), {with_sizes({}, sizes)});
  }
  std::vector<std::string> proposal(const ModelBuilder& builder) const {
    const ModelPtr model = open(builder.bytes());
    return size_words(guess_ranges(*model, model->imported->unbound));
  }

 private:
  TemporaryFolder folder_;
};

TEST(SizeOptions, AreWrittenAsTheyAreRead) {
  RememberedSizes sizes{.typical = {{"n", *parse_typical_sizes("64, 8,8")}}, .states = {*parse_state("new.* = old.*")}};
  set_dim(sizes, "n", *parse_size_range("4"));
  set_dim(sizes, "n", *parse_size_range("0..64"));
  set_dim(sizes, "m", *parse_size_range("3..3"));
  set_shape(sizes, "image", *parse_ranged_shape("[1, 3, 32..960]"));
  set_shape(sizes, "rate", *parse_ranged_shape("scalar"));
  EXPECT_THAT(size_words(sizes), ElementsAre("--dim", "m=3", "--dim", "n=0..64", "--shape", "rate=scalar", "--shape",
                                             "image=1x3x32..960", "--typical", "n=8,64", "--state", "new.*=old.*"));
  for (const char* text : {"", "..", "1..", "..4", "1...4", "1..2..3", "4..1", "1.5", "-1"}) {
    EXPECT_FALSE(parse_size_range(text)) << text;
  }
}

TEST_F(NamedModel, AnImageGetsABatchAndSides) {
  ModelBuilder model;
  model.output(model.node("Neg", {named_input(model, "image", {"n", "3", "?", "?"})}));
  EXPECT_THAT(proposal(model), ElementsAre("--dim", "n=1..8", "--shape", "image=1..8x3x32..960x32..960"));
}

TEST_F(NamedModel, ADecoderGetsItsCacheAsStateAndNoRangeForASum) {
  ModelBuilder model;
  const std::string x = named_input(model, "x", {"batch_size", "2", "sequence_length", "8"});
  model.output(model.node("Neg", {named_input(model, "mask", {"batch_size", "past_sequence_length + 1"})}));
  for (const std::string part : {"0.key", "0.value"}) {
    const std::string past =
        named_input(model, "past_key_values." + part, {"batch_size", "2", "past_sequence_length", "8"});
    model.node("Concat", {past, x}, {"present." + part}, {{"axis", int64_t{2}}});
    model.output("present." + part);
  }
  EXPECT_THAT(proposal(model), ElementsAre("--dim", "batch_size=1", "--dim", "past_sequence_length=0..2048", "--dim",
                                           "sequence_length=1..512", "--state", "present.*=past_key_values.*"));
  model.node("Neg", {x}, {"present.other"}, {});
  model.output("present.other");
  EXPECT_THAT(guess_states(*open(model.bytes())), IsEmpty());
}

TEST_F(NamedModel, TheWidthOfACachesHeadsIsFoundByTrying) {
  ModelBuilder model;
  const std::string x = named_input(model, "x", {"1", "2", "length", "128"});
  model.node("Concat", {named_input(model, "past.0", {"1", "2", "past", "width"}), x}, {"present.0"},
             {{"axis", int64_t{2}}});
  model.output("present.0");
  EXPECT_EQ(working_ranges(*open(model.bytes())).value().dims.at("width"), 128);
}

TEST_F(NamedModel, RandomInputsTakeTheSizesOfTheGivenOnes) {
  ModelBuilder builder;
  builder.output(builder.node("Add", {named_input(builder, "a", {"n", "2"}), named_input(builder, "b", {"n", "1"})}));
  const ModelPtr model = open(builder.bytes(), {.dim_ranges = {{"n", {2, 40}}}});
  EXPECT_EQ(ordered_inputs(*model, {{"b", random_floats({37, 1}, 0)}}, 0).at(0).shape(), Shape({37, 2}));
}

TEST_F(NamedModel, ModelsThatAreTunedTogetherAddUpTheirRuns) {
  const ModelPtr model = open(encoder_model(), {.dims = {{"batch", 1}}, .dim_ranges = {{"length", {1, 256}}}});
  const std::vector<Task> twice = merged_tasks({model, model});
  ASSERT_EQ(twice.size(), model->program.tasks.size());
  for (size_t i = 0; i < twice.size(); ++i) EXPECT_DOUBLE_EQ(twice[i].runs(), 2 * model->program.tasks[i].runs());
}

}  // namespace
}  // namespace tilesmith::testing
