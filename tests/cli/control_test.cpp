// Models with loops and with sizes from data, on the command line and from their exports.
#include <gmock/gmock.h>

#include "base/npy.h"
#include "cli/shell.h"
#include "support/models.h"
#include "support/text_model.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Json = nlohmann::json;

class Control : public Shell {
 protected:
  void SetUp() override {
    write_file(path("noise.onnx"), text_model(R"((int64[1] n) => (float[N] y) {
      zeros = ConstantOfShape(n)
      noise = RandomUniformLike(zeros)
      y = Softmax(noise) })"));
    write_file(path("power.onnx"), text_model(R"((float[16, 16] x, int64 n) => (float[16, 16] y) {
      y = Loop(n, none, x) <body = step(int64 i, bool on, float[16, 16] v) => (bool more, float[16, 16] next) {
        more = Identity(on)
        product = MatMul(v, x)
        next = Tanh(product) }> })"));
  }

  void save(const std::string& name, Shape shape, int64_t value) const {
    write_file(path(name), to_npy(TensorData::of<int64_t>(DType::Int64, std::move(shape), {value})));
  }
};

TEST_F(Control, AShapeThatNoDefaultBoundHoldsIsFixedForTuning) {
  write_file(path("sums.onnx"), text_model(R"((float[1] x, int64[1] n) => (float[N] y) {
    wide = Expand(x, n)
    y = Softmax(wide) })"));
  save("many.npy", {1}, 5000);
  const Outcome outcome = run("tilesmith tasks sums.onnx --input n=many.npy");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("softmax 5000"));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("are fixed"), HasSubstr("--bound")));
  EXPECT_EQ(run("tilesmith tasks sums.onnx --input n=many.npy --bound 100").status, 1);
}

TEST_F(Control, AnExportReportsShapesAndBoundsAndRestartsItsRandomValues) {
  save("three.npy", {1}, 3);
  EXPECT_THAT(output("tilesmith export noise.onnx --bound 10 --input n=three.npy --name net -o net"),
              AllOf(HasSubstr("at the largest sizes"), HasSubstr("up to 10; --bound zeros=N")));
  const Json manifest = Json::parse(text_of("net/manifest.json"));
  EXPECT_EQ(manifest["inputs"][0]["name"], "n");
  EXPECT_EQ(manifest["outputs"][0],
            Json::parse(R"({"name": "y", "dtype": "float32", "shape": [10], "dims": ["y.0"]})"));
  EXPECT_EQ(manifest["checked"], true);
  write_file(path("use.c"), R"(#include <stdio.h>
#include "net/net.h"
int main(void) {
  net_model* model;
  int64_t n = 4, one = 1, length;
  float y[10], first;
  const void* inputs[] = {&n};
  void* outputs[] = {y};
  const int64_t* given[] = {&one};
  int64_t* shapes[] = {&length};
  if (net_create("net/net.weights", 1, &model) != 0 || net_output_shapes(model, given, shapes) != 0) return 1;
  printf("most %d, run %d", (int)length, net_run(model, inputs, outputs));
  net_seed(model, 7);
  if (net_run_shaped(model, inputs, given, outputs, shapes) != 0) return 1;
  first = y[0];
  net_run_shaped(model, inputs, given, outputs, shapes);
  printf(", length %d, same %d", (int)length, y[0] == first);
  net_seed(model, 7);
  n = 11;
  printf(", over %d", net_run_shaped(model, inputs, given, outputs, shapes));
  n = 4;
  net_run_shaped(model, inputs, given, outputs, shapes);
  printf(", same %d", y[0] == first);
  net_destroy(model);
  return 0;
})");
  EXPECT_EQ(output("cc use.c net/libnet.a -lm -pthread -o use && ./use"),
            "most 10, run 10, length 4, same 0, over 12, same 1");
}

TEST_F(Control, ASampleThatGetsAStatusLeavesTheExportUncheckedWithANotice) {
  save("many.npy", {1}, 11);
  const Outcome outcome = run("tilesmith export noise.onnx --bound 10 --input n=many.npy -o net");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("status 12"), HasSubstr("never timed or checked")));
  EXPECT_EQ(Json::parse(text_of("net/manifest.json"))["checked"], false);
}

TEST_F(Control, ASampleWeighsALoopByItsTripsAndChangesNoKey) {
  save("trips.npy", {}, 300);
  const Json guessed = json("tilesmith tasks power.onnx")["tasks"],
             seen = json("tilesmith tasks power.onnx --input n=trips.npy")["tasks"];
  ASSERT_EQ(seen.size(), 1U);
  EXPECT_EQ(seen[0]["key"], guessed[0]["key"]);
  EXPECT_EQ(seen[0]["weight"], 300);
  EXPECT_NEAR(seen[0]["runs"].get<double>(), 300, 1e-6);
  EXPECT_LT(guessed[0]["runs"].get<double>(), 20);
  EXPECT_GT(json("tilesmith tune power.onnx --input n=trips.npy --trials 4 --threads 1")["trials"], 0);
  const Json kernels = json("tilesmith bench power.onnx --input n=trips.npy --time 0.1s --threads 1")["kernels"];
  const auto product = std::ranges::find(kernels, seen[0]["key"], [](const Json& kernel) { return kernel["key"]; });
  ASSERT_NE(product, kernels.end());
  EXPECT_EQ((*product)["weight"], 300);
}

TEST_F(Control, WrongBoundsAreUsageErrors) {
  for (const char* bound : {"0", "-3", "many", "1..4", "=4", "absent=4"}) {
    const Outcome outcome = run(fmt::format("tilesmith tasks noise.onnx --bound={}", bound));
    EXPECT_EQ(outcome.status, 2) << bound;
    EXPECT_THAT(outcome.err, HasSubstr("--bound")) << bound;
  }
}

}  // namespace
}  // namespace tilesmith::testing
