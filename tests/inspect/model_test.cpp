// Diagrams, profiles, tensor checks and units.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "inspect/diagram.h"
#include "inspect/model_facts.h"
#include "inspect/profile.h"
#include "inspect/short_name.h"
#include "inspect/tensor_check.h"
#include "inspect/units.h"
#include "measure/measurer.h"
#include "support/models.h"
#include "tasks/registry.h"

namespace tilesmith {
namespace {

using ::testing::ElementsAre;
using testing::floats;
using ::testing::HasSubstr;
using testing::integers;
using ::testing::UnorderedElementsAre;

std::vector<std::string> arrows(const Diagram& diagram) {
  std::vector<std::string> texts;
  for (const Diagram::Edge& edge : diagram.edges) {
    EXPECT_LT(edge.from, edge.to);
    texts.push_back(
        fmt::format("{} > {} {}", diagram.nodes[edge.from].title, diagram.nodes[edge.to].title, edge.label));
  }
  return texts;
}

ImportedModel product_and_relu(const std::string& last_op) {
  testing::ModelBuilder model;
  const std::string weights = model.node("Transpose", {model.weights({5, 3})});
  const std::string product = model.node("MatMul", {model.input("x", {2, 3}), weights});
  model.node(last_op, {product}, {"y"}, {});
  model.output("y");
  return model.import();
}

TEST(Diagram, ShowsAModelAsImportedAndAsFused) {
  const ImportedModel model = product_and_relu("Relu");
  const Program program = extract_program(model);
  const Task& task = program.tasks.at(0);
  const Diagram imported = imported_diagram(model, program);
  EXPECT_THAT(arrows(imported),
              ElementsAre("x > MatMul float32[2x3]", "MatMul > Relu float32[2x5]", "Relu > y float32[2x5]"));
  EXPECT_THAT(imported.nodes[1].tasks, ElementsAre(task.key));
  EXPECT_THAT(imported.nodes[2].calls, ElementsAre(0));
  EXPECT_THAT(arrows(fused_diagram(program)),
              ElementsAre("x > " + task.name + " float32[2x3]", task.name + " > y float32[2x5]"));
}

TEST(Diagram, NestedConcatenationsTakeAFewWiresEach) {
  testing::ModelBuilder model;
  constexpr int kLayers = 12;
  std::string value = model.node("Conv", {model.input("x", {1, 8, 4, 4}), model.weights({8, 8, 3, 3})});
  for (int layer = 1; layer <= kLayers; ++layer) {
    const std::string grown = model.node("Conv", {value, model.weights({8, int64_t{8} * layer, 1, 1})});
    value = model.node("Concat", {value, grown}, {{"axis", int64_t{1}}});
  }
  model.output(model.node("GlobalAveragePool", {value}));
  EXPECT_LE(arrows(fused_diagram(extract_program(model.import()))).size(), 3 * kLayers + 4);
}

TEST(Diagram, MarksAnUnsupportedNode) {
  const ImportedModel model = product_and_relu("MaxRoiPool");
  const Diagram diagram = imported_diagram(model, extract_program(model));
  EXPECT_EQ(diagram.nodes.at(1).unsupported, "");
  EXPECT_NE(diagram.nodes.at(2).unsupported, "");
}

TEST(Diagram, MarksANodeThatFallsBackToFloat32InBothForms) {
  const ImportedModel model = product_and_relu("Relu");
  Program program = extract_program(model);
  program.fallbacks = {{1, "a reason"}};  // the MatMul, which follows a Transpose
  const Diagram imported = imported_diagram(model, program);
  EXPECT_EQ(imported.nodes.at(1).fallback, "a reason");
  EXPECT_EQ(imported.nodes.at(2).fallback, "");
  EXPECT_EQ(fused_diagram(program).nodes.at(1).fallback, "a reason");
}

TEST(Weights, AreSummarisedWithoutWhatIsNotFinite) {
  const ValueSummary reals = summarise_values(floats({6}, {-1, 0, NAN, 3, 2, INFINITY}), 2);
  EXPECT_EQ(std::tuple(reals.low, reals.high, reals.mean, reals.zeros, reals.not_finite), std::tuple(-1, 3, 1, 1, 2));
  EXPECT_DOUBLE_EQ(reals.deviation, std::sqrt(2.5));
  EXPECT_THAT(reals.histogram, ElementsAre(2, 2));
  EXPECT_THAT(summarise_values(integers({7, 5, 7}), 64).histogram, ElementsAre(1, 0, 2));
  EXPECT_THAT(summarise_values(floats({2}, {4, 4}), 64).histogram, ElementsAre(2));
  EXPECT_THAT(summarise_values(floats({1}, {NAN}), 64).histogram, ElementsAre());
}

TEST(ShortName, KeepsWhatTellsItFromTheOthers) {
  const std::vector<std::string> names{"conv 3x3 64>64 56x56 +add +relu", "conv 3x3 64>64 56x56 +relu",
                                       "conv 3x3 64>64 56x56 +add +relu (2)", "conv 1x1 64>256 56x56 +add +relu"};
  std::vector<std::string> shortened;
  for (const std::string& name : names)
    shortened.push_back(short_name(name, names, "~", [](const std::string& text) { return text.size() <= 20; }));
  EXPECT_THAT(shortened,
              ElementsAre("conv 3x3 64>64~+add~", "conv 3x3 64>64~+relu", "conv 3x3~+add~(2)", "conv 1x1 64>256~"));
}

TEST(Diagram, ShowsATasksStagesWithTheirFormulas) {
  const Diagram diagram = task_diagram(workload_program(WorkloadRegistry().find("matmul(2,3,4,const=B)")).tasks[0]);
  EXPECT_THAT(arrows(diagram), UnorderedElementsAre("A > C float32[2x4]", "B > C float32[4x3]", "C > C float32[2x3]"));
  EXPECT_EQ(diagram.nodes[1].kind, Diagram::Node::Kind::Constant);
  EXPECT_EQ(diagram.nodes[2].detail, "C[i, j] = sum(k) A[i, k] * B[k, j]");
}

// Calls take 4 and 6 ms with the default schedule and half of that with any other, and the kernel alone 3 ms.
class FixedTimes : public Measurer {
 public:
  Target target() const override { return parse_target("haswell"); }
  BatchResult measure(const Batch&, std::stop_token) override { broken("a profile records no trials"); }
  std::vector<Measurement> compare(const Subject&, const std::vector<Steps>&, int, std::stop_token) override {
    return {{.status = Measurement::Status::Ok, .seconds = 3e-3}};
  }
  std::vector<ModelTiming> time_models(const Program&, const std::vector<std::vector<Steps>>& variants, double,
                                       std::stop_token, const std::vector<RivalTurn>&) override {
    std::vector<ModelTiming> timings{{10e-3, {10e-3}, {4e-3, 6e-3}, {{4e-3, 6e-3}}, {10e-3}},
                                     {5e-3, {5e-3}, {2e-3, 3e-3}, {{2e-3, 3e-3}}, {5e-3}}};
    timings.resize(variants.size());
    return timings;
  }
};

TEST(Profile, SetsEachKernelsTimeInTheModelBesideItsTimeAlone) {
  Workload workload = WorkloadRegistry().find("matmul(16,16,16)");
  workload.weight = 2;
  FixedTimes measurer;
  const Profile profile =
      profile_program(workload_program(workload), {{.source = Selection::Source::Tuned, .ms = 2}}, measurer, 1);
  EXPECT_DOUBLE_EQ(profile.whole.default_time.ms, 10);
  EXPECT_DOUBLE_EQ(profile.whole.time.ms, 5);
  EXPECT_DOUBLE_EQ(profile.estimate.ms, 6);
  EXPECT_DOUBLE_EQ(profile.drift, 1.5);
  const KernelProfile& kernel = profile.kernels.at(0);
  EXPECT_DOUBLE_EQ(kernel.default_time.ms, 5);
  EXPECT_DOUBLE_EQ(kernel.time.ms, 2.5);
  EXPECT_EQ(kernel.bytes, 3 * 16 * 16 * 4);
}

TEST(TensorCheck, AllowsAShareOfTheLargestValueAndNamesTheWorstElement) {
  const TensorData expected = floats({2, 2}, {100, 0, 1, 2});
  EXPECT_TRUE(check_tensor("y", floats({2, 2}, {100, 0.09, 1, 2}), expected).passed());
  EXPECT_EQ(check_tensor("y", floats({2, 2}, {100, 0.25, 1.5, 2}), expected).fault,
            "2 of 4 elements differ, most at [1, 0]: 1.5, expected 1");
  EXPECT_THAT(check_tensor("y", floats({4}, {100, 0, 1, 2}), expected).fault,
              HasSubstr("float32 4, expected float32 2x2"));
}

TEST(TensorCheck, NothingHidesBehindNanInfinityOrRounding) {
  const float infinity = std::numeric_limits<float>::infinity();
  EXPECT_TRUE(check_tensor("y", floats({2}, {NAN, infinity}), floats({2}, {NAN, infinity})).passed());
  EXPECT_FALSE(check_tensor("y", floats({1}, {NAN}), floats({1}, {1})).passed());
  EXPECT_FALSE(check_tensor("y", floats({2}, {infinity, 5}), floats({2}, {infinity, 1})).passed());
  EXPECT_FALSE(check_tensor("y", integers({(int64_t{1} << 60) + 1}), integers({int64_t{1} << 60})).passed());
}

TEST(Units, HaveThreeDigits) {
  EXPECT_EQ(time_text(0.4123), "412 us");
  EXPECT_EQ(time_text(0.9999), "1.00 ms");
  EXPECT_EQ(time_text(19.84), "19.8 ms");
  EXPECT_EQ(time_text(1200), "1.20 s");
  EXPECT_EQ(bytes_text(49152), "48.0 KiB");
  EXPECT_EQ(flops_text(231.2e6), "231 MFLOP");
  EXPECT_EQ(clock_text(65), "1:05");
  EXPECT_EQ(clock_text(7200), "2:00:00");
  EXPECT_EQ(samples_text({4, 1, 2, 9}), "4 from 1.00 ms to 9.00 ms, median 3.00 ms");
}

}  // namespace
}  // namespace tilesmith
