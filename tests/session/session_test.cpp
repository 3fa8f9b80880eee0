// A session with real workers.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/cancel.h"
#include "base/files.h"
#include "inspect/schedule_edit.h"
#include "measure/task_setup.h"
#include "session/check.h"
#include "session/deployment.h"
#include "session/job.h"
#include "session/overview.h"
#include "session/trials.h"
#include "support/models.h"
#include "tasks/exposed.h"

namespace tilesmith {
namespace {

using testing::floats;
using ::testing::HasSubstr;
using testing::integers;
using ::testing::ThrowsMessage;

class Working : public ::testing::Test {
 protected:
  TuneProgress tune(const ModelPtr& model, int64_t trials) const {
    TuneControl control;
    return session.tune({model}, {.trials = trials, .confirm_in_model = false}, control);
  }

  TemporaryFolder folder;
  Session session{{.store = folder.path() / "records.db", .threads = 1, .cache = false, .builders = 1}};
};

TEST_F(Working, AnEditedScheduleIsMeasuredComparedPinnedAndExported) {
  const ModelPtr model = open_model("matmul(24,24,24)");
  const Task& task = model->program.tasks[0];
  const Trial edited = measure_steps(session, task, *split_loop(task.dag, {}, StageId(0), {2, 0}, 5), model);
  ASSERT_EQ(edited.status, TrialStatus::Ok) << edited.reason;
  const TrialId untuned = session.store().standing(task.key, session.platform()).default_trial;
  EXPECT_EQ(open_trial(session, untuned).steps, default_steps(session, task));

  const TrialComparison comparison = compare_trials(session, untuned, edited.id);
  EXPECT_THAT(comparison.decisions, ::testing::Contains(::testing::Field(&Difference::second, "5 x 5")));
  EXPECT_TRUE(comparison.timing);
  EXPECT_FALSE(retime_trials(session, untuned, edited.id).second_ms.empty());
  EXPECT_EQ(session.store().count_trials(), 2);

  session.writable_store().pin(edited.id);
  const ExportReport report = export_model(session, *model, {.folder = folder.path() / "out", .strict = true});
  EXPECT_EQ(report.selections.at(0).trial, edited.id);
  EXPECT_TRUE(report.summary.checked);
  EXPECT_THAT([&] { measure_steps(session, task, {step::Mark{StageId(0), {2, 0}, LoopKind::Parallel}}); },
              ThrowsMessage<UserError>(HasSubstr("cannot be parallel")));
}

TEST_F(Working, AStoreIsBrowsedAndTunedWithoutItsModel) {
  tune(open_model("softmax(8,16)"), 2);
  tune(open_stored_tasks(session), 2);
  const Overview overview = store_overview(session);
  EXPECT_EQ(overview.tasks.at(0).name, "softmax(8,16)");
  EXPECT_EQ(overview.trials, 4);
  EXPECT_TRUE(session.workers().empty());

  const Session other({.store = session.settings().store, .threads = 3});
  EXPECT_EQ(store_overview(other).tasks.at(0).platform.threads, 1);
  EXPECT_EQ(store_overview(other).estimate.ms, 0);
}

TEST_F(Working, RealInputsReachTheRunnerAndStayInTheStore) {
  const ModelPtr plain = open_workload_text("input T[9, 8]; input int64 rows[3]; Y[j] = sum(i) T[rows[i], j]", "bag");
  const TensorData rows = integers({8, 3, 5});
  EXPECT_EQ(tune(plain, 1).failures, 0);
  EXPECT_EQ(tune(carrying_inputs({plain}, {{"rows", rows}}).front(), 1).failures, 0);
  EXPECT_EQ(tune(plain, 1).failures, 0);
  EXPECT_EQ(describe_task(*session.store().task(plain->program.tasks[0].key)).arguments.at(1).data,
            to_bytes(rows.bytes()));
  EXPECT_THROW(carrying_inputs({plain}, {{"columns", rows}}), UserError);
}

TEST_F(Working, ACheckNamesTheFirstTensorThatDiverges) {
  // Pooling is exact in both builds, but folding the batch norm into the weights changes the rounding.
  testing::ModelBuilder builder;
  const Attributes window{{"kernel_shape", std::vector<int64_t>{2, 2}}};
  builder.node("MaxPool", {builder.input("x", {1, 8, 9, 9})}, {"pooled"}, window);
  const std::string convolved = builder.node("Conv", {"pooled", builder.weights({8, 8, 3, 3})});
  builder.node(
      "BatchNormalization",
      {convolved, builder.weights({8}), builder.weights({8}), builder.weights({8}), builder.weights({8}, 1, 2)},
      {"normalised"}, {});
  builder.node("Softmax", {builder.node("Conv", {"normalised", builder.weights({4, 8, 3, 3})})}, {"y"}, {});
  builder.output("y");
  write_file(folder.path() / "m.onnx", builder.bytes());
  const ModelPtr model = open_model((folder.path() / "m.onnx").string());

  EXPECT_TRUE(check_model(session, *model, {}).passed());
  const CheckReport exact = check_model(session, *model, {.tolerance = {0, 0}});
  ASSERT_TRUE(exact.first_divergence);
  EXPECT_EQ(exact.first_divergence->name, "normalised");
  EXPECT_FALSE(exact.passed());
}

// y = 1000 * dequantise(quantise(x)), so one step is far beyond the tolerance.
TEST_F(Working, LayerByLayerOnlyATieMayRoundTheOtherWay) {
  const auto bytes = [](const std::vector<uint8_t>& values) { return TensorData::of(DType::UInt8, {3}, values); };
  testing::ModelBuilder builder;
  const std::string unit = builder.constant(floats({}, {1}));
  builder.node("QuantizeLinear", {builder.input("x", {3}), unit}, {"q"}, {});
  builder.node("DequantizeLinear", {"q", builder.constant(floats({}, {1000}))}, {"y"}, {});
  builder.output("y");
  write_file(folder.path() / "m.onnx", builder.bytes());
  const ModelPtr model = open_model((folder.path() / "m.onnx").string());
  ASSERT_EQ(layer_ends(*model), (std::vector<std::string>{"q", "y"}));

  const auto judged = [&](const NamedTensors& run) {
    return check_by_layers(*model, {floats({3}, {2.499F, 4.2F, 7})}, run, {},
                           [](const Program& program, TensorSets sets) {
                             for (std::vector<TensorData>& set : sets) set = testing::evaluate_program(program, set);
                             return sets;
                           });
  };
  const auto fault = [&](const NamedTensors& run) { return judged(run).first_fault.value_or(TensorCheck()).name; };
  const TensorData at_the_tie = floats({3}, {3000, 4000, 7000});
  const TensorData elsewhere = floats({3}, {2000, 5000, 7000});
  EXPECT_EQ(fault({{"q", bytes({3, 4, 7})}, {"y", at_the_tie}}), "");
  EXPECT_EQ(judged({{"q", bytes({3, 4, 7})}, {"y", at_the_tie}}).ties, 1);
  EXPECT_EQ(fault({{"q", bytes({2, 5, 7})}, {"y", elsewhere}}), "q");
  EXPECT_EQ(fault({{"q", bytes({2, 4, 7})}, {"y", at_the_tie}}), "y");
  // A run need not show its integers.
  EXPECT_EQ(fault({{"y", at_the_tie}}), "");
  EXPECT_EQ(fault({{"y", elsewhere}}), "y");
}

TEST(ExposedValues, AreThoseOfTheSameTasks) {
  testing::ModelBuilder builder;
  builder.node("Conv", {builder.input("x", {1, 3, 5, 4}), builder.weights({6, 3, 1, 1})}, {"inner"}, {});
  builder.output(builder.node("Conv", {"inner", builder.weights({2, 6, 3, 3})}));
  const ImportedModel model = builder.import();
  const std::vector<TensorData> inputs = {testing::random_floats({1, 3, 5, 4}, 1)};
  const ExposedProgram exposed = extract_exposed(model, {.fuse = false}, {"inner"});
  EXPECT_TRUE(std::ranges::equal(exposed.program.tasks, extract_program(model, {.fuse = false}).tasks, {}, &Task::key,
                                 &Task::key));
  EXPECT_EQ(testing::mismatch(exposed.values_in(testing::evaluate_program(exposed.program, inputs)).at("inner"),
                              builder.run(inputs, {.extra_outputs = {"inner"}}).at(1)),
            "");
}

TEST_F(Working, ACheckComparesWithWhatTheUserExpects) {
  const ModelPtr model = open_model("matmul(1,1,2)");
  CheckRequest request{.inputs = {{"A", floats({1, 2}, {1, 2})}, {"B", floats({2, 1}, {3, 4})}},
                       .expected = {{"C", floats({1, 1}, {11})}}};
  EXPECT_TRUE(check_model(session, *model, request).passed());
  request.expected["C"] = floats({1, 1}, {12});
  const CheckReport report = check_model(session, *model, request);
  EXPECT_FALSE(report.passed());
  EXPECT_FALSE(report.first_divergence);
}

TEST_F(Working, AJobTunesWithTheCallersObjectiveAndRuns) {
  Job job("matmul(1,1,2)", session.settings());
  job.set_input("A", floats({1, 2}, {1, 2}));
  int asked = 0;
  const auto slowest = [&](std::span<const double> best_ms) {
    ++asked;
    return std::ranges::max(best_ms);
  };
  EXPECT_GT(job.tune({.trials = 2, .confirm_in_model = false, .objective = slowest}).estimated_ms, 0);
  EXPECT_GT(asked, 0);
  EXPECT_EQ(job.run({{"A", floats({1, 2}, {1, 2})}, {"B", floats({2, 1}, {3, 4})}}).at(0), floats({1, 1}, {11}));
}

TEST_F(Working, AStoppedOrStrictExportWritesNothing) {
  const ModelPtr model = open_model("matmul(8,8,8)");
  std::stop_source stop;
  stop.request_stop();
  EXPECT_THROW(export_model(session, *model, {folder.path() / "out"}, stop.get_token()), Cancelled);
  EXPECT_THAT([&] { export_model(session, *model, {.folder = folder.path() / "out", .strict = true}); },
              ThrowsMessage<UserError>(HasSubstr("1 of 1 tasks are not tuned")));
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "out/manifest.json"));
}

}  // namespace
}  // namespace tilesmith
