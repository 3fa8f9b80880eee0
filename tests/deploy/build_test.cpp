// From a program to a running library: its memory, its weights, its cache and its targets.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <set>

#include "base/files.h"
#include "compute/rounding.h"
#include "deploy/compile_cache.h"
#include "deploy/kernels.h"
#include "deploy/linking.h"
#include "deploy/loaded_model.h"
#include "deploy/networks.h"
#include "deploy/workspace.h"
#include "measure/task_setup.h"
#include "measure/worker_pool.h"
#include "runner/probe.h"
#include "runner/worker.h"
#include "support/environment.h"
#include "support/quantized_models.h"
#include "tasks/registry.h"

namespace tilesmith::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

// Most values are read at once, and some are skip connections.
std::vector<Lifetime> random_network(std::mt19937_64& random, int64_t calls) {
  std::vector<Lifetime> lifetimes;
  for (int64_t call = 0; call < calls; ++call) {
    const auto reach = static_cast<int64_t>(random() % 4 != 0 ? 1 : 2 + random() % 40);
    lifetimes.push_back({static_cast<int64_t>((1 + random() % 6) << (10 + random() % 4)) - 4, call, call + reach});
    if (random() % 3 == 0) lifetimes.push_back({static_cast<int64_t>(random() % 20000), call, call});
  }
  return lifetimes;
}

TEST(Workspace, BlocksThatLiveTogetherNeverOverlapAndLittleIsWasted) {
  std::mt19937_64 random(1);
  for (int network = 0; network < 100; ++network) {
    const std::vector<Lifetime> blocks = random_network(random, 1 + network);
    const WorkspacePlan plan = plan_workspace(blocks);
    int64_t peak = 0;
    for (size_t a = 0; a < blocks.size(); ++a) {
      ASSERT_EQ(plan.offsets[a] % 64, 0);
      ASSERT_LE(plan.offsets[a] + blocks[a].bytes, plan.bytes);
      int64_t live = round_up(blocks[a].bytes, 64);
      for (size_t b = 0; b < blocks.size(); ++b) {
        if (a == b || blocks[b].first_call > blocks[a].first_call || blocks[b].last_call < blocks[a].first_call)
          continue;
        live += round_up(blocks[b].bytes, 64);
        ASSERT_LE(std::min(plan.offsets[a] + blocks[a].bytes, plan.offsets[b] + blocks[b].bytes),
                  std::max(plan.offsets[a], plan.offsets[b]));
      }
      peak = std::max(peak, live);
    }
    EXPECT_EQ(plan.peak_live_bytes, peak);
    EXPECT_LE(plan.bytes, peak * 12 / 10);
  }
}

void expect_reference_outputs(const Program& program, const BuildOptions& options) {
  const std::vector<TensorData> inputs = random_inputs(program, 3), expected = evaluate_program(program, inputs);
  LoadedModel model(program, default_steps(program, options.target), options);
  const std::vector<TensorData> outputs = model.run(inputs);
  ASSERT_EQ(outputs.size(), expected.size());
  for (size_t output = 0; output < outputs.size(); ++output)
    EXPECT_EQ(mismatch(outputs[output], expected[output], 1e-3, 1e-4), "");
  EXPECT_NO_THROW(model.check());
}

TEST(Build, GivesTheReferenceOutputsOnAnyNumberOfThreads) {
  for (const int threads : {1, 3}) {
    BuildOptions options{host_target()};
    options.target.threads = threads;
    expect_reference_outputs(small_network(), options);
  }
}

TEST(Build, AResultTakesTheMemoryOfAResidualThatNothingElseReads) {
  constexpr int64_t kTensorBytes = sizeof(float) * 16 * 8 * 8;
  const TemporaryFolder folder;
  const BuildOptions options{host_target()};
  for (const bool is_read_later : {false, true}) {
    const Program program = residual_blocks(is_read_later);
    const std::vector<Steps> steps = default_steps(program, options.target);
    EXPECT_EQ(build_library(program, steps, "m", folder.path() / "w", options).workspace_bytes / kTensorBytes,
              is_read_later ? 3 : 2);
    expect_reference_outputs(program, options);  // its check needs the residual as it was, from run_part
  }
}

Program quantized_network(uint64_t seed) {
  using enum QuantizedModel::Layer;
  return extract_program(
      QuantizedModel(seed, {Conv, Pool, Depthwise, Add, Operator, Dynamic, MatMul, Scores}).builder.import());
}

void expect_same_bits(const Program& program, const BuildOptions& options) {
  const std::vector<TensorData> inputs = random_inputs(program, 3), expected = evaluate_program(program, inputs);
  LoadedModel model(program, default_steps(program, options.target), options);
  const std::vector<TensorData> outputs = model.run(inputs);
  for (size_t output = 0; output < outputs.size(); ++output)
    EXPECT_EQ(mismatch(outputs[output], expected.at(output), 0, 0), "");
  EXPECT_NO_THROW(model.check());
}

TEST(Build, AQuantisedNetworkGivesTheReferenceBits) {
  for (uint64_t seed = 0; seed < 4; ++seed) expect_same_bits(quantized_network(seed), {host_target()});
}

TEST(Build, GeneratedCodeStaysOutOfThisProcess) {
  const Program program = scaling({1, 2, 3, 4});
  LoadedModel model(program, default_steps(program, host_target()), {host_target()});
  EXPECT_EQ(model.run({floats({4}, {5, 5, 5, -1})}).at(0), floats({4}, {5, 10, 15, -4}));
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) EXPECT_THAT(line, Not(HasSubstr("memfd:")));
  EXPECT_THAT([&] { model.run({floats({3}, {1, 2, 3})}); }, ThrowsMessage<UserError>(HasSubstr("must be float32 4")));
}

TEST(Build, TheCheckNamesATaskThatComputesSomethingElse) {
  const Program program = scaling({1, 2, 3, 4}), other = scaling({1, 2, 3, 5});
  const TemporaryFolder folder;
  const BuildOptions options{host_target()};
  const BuiltLibrary library =
      build_library(other, default_steps(other, options.target), "m", folder.path() / "w", options);
  LoadedModel model(program, library, folder.path() / "w", options);
  EXPECT_THAT([&] { model.check(); },
              ThrowsMessage<UserError>(HasSubstr(program.tasks[0].name + " wrongly: element 3")));
}

TEST(Build, CallsOnTheSameWeightsShareOnePackedCopy) {
  Workload workload = WorkloadRegistry().find("matmul(8,64,64,const=B)");
  Program program = workload_program(workload);
  program.calls.resize(5, program.calls.front());
  const TemporaryFolder folder;
  const BuiltLibrary library =
      build_library(program, default_steps(program, host_target()), "m", folder.path() / "w", {host_target()});
  EXPECT_GE(library.weights_bytes, 64 * 64 * 4);
  EXPECT_LT(library.weights_bytes, 2 * 64 * 64 * 4);
}

TEST(Build, ATrialAndAnExportHaveTheSameMachineCode) {
  const Program program = workload_program(WorkloadRegistry().find("matmul(24,40,16)"));
  const std::vector<Steps> steps = default_steps(program, host_target());
  const Bytes trial = build_trial(program.tasks[0].dag, steps[0], host_target()).content;
  const Bytes shipped = build_kernels(program, steps, {host_target()}).at(0).object;
  const TemporaryFolder folder;
  write_file(folder.path() / "trial", trial);
  write_file(folder.path() / "shipped", shipped);
  // Only the addresses of constants differ between an object and a library, so the instructions' names are compared.
  const auto instructions = [&](const std::string& file) {
    const std::string command =
        fmt::format("cd {0} && objdump -d -j .text --no-show-raw-insn {1} | awk '/^ /{{print $2}}' >{1}.s",
                    folder.path().string(), file);
    EXPECT_EQ(std::system(command.c_str()), 0);
    return std::string(as_text(read_file(folder.path() / (file + ".s"))));
  };
  EXPECT_THAT(instructions("trial"), HasSubstr("fm"));
  EXPECT_EQ(instructions("trial"), instructions("shipped"));
}

TEST(Build, AScheduleThatDoesNotFitNamesItsTask) {
  const Program program = scaling({1, 2, 3, 4});
  EXPECT_THAT([&] { LoadedModel(program, {{step::Tile{StageId(9), 0, {2}}}}, {host_target()}); },
              ThrowsMessage<UserError>(HasSubstr(program.tasks[0].name)));
}

TEST(Cache, GivesTheSameLibraryAndSurvivesDamage) {
  const Program program = small_network();
  const TemporaryFolder folder;
  BuildOptions options{host_target(), folder.path() / "cache"};
  const std::vector<Steps> steps = default_steps(program, options.target);
  const auto build = [&] { return build_library(program, steps, "m", folder.path() / "w", options); };
  const BuiltLibrary cold = build(), warm = build();
  EXPECT_EQ(cold.cached_kernels, 0);
  EXPECT_EQ(warm.cached_kernels, std::ssize(program.tasks));
  EXPECT_TRUE(warm.shared_library == cold.shared_library);

  fs::resize_file(fs::directory_iterator(*options.cache)->path(), 100);
  const BuiltLibrary mended = build();
  EXPECT_EQ(mended.cached_kernels, std::ssize(program.tasks) - 1);
  EXPECT_TRUE(mended.shared_library == cold.shared_library);

  CompileCache(*options.cache).trim(2);
  EXPECT_EQ(build().cached_kernels, 2);
  options.cache = folder.path() / "w" / "not a folder";
  EXPECT_EQ(build().cached_kernels, 0);
}

void expect_trials_pass(const PoolOptions& options) {
  const auto pool = start_workers(options);
  const Program program = workload_program(WorkloadRegistry().find("conv_bn_relu(1,9,7,5,19,3,pad=1)"));
  const Space space(program.tasks[0].dag, pool->target());
  Batch batch{{program.tasks[0], space.default_candidate().steps, true}, space.default_candidate().steps};
  for (std::mt19937_64 random(2); batch.candidates.size() < 4;) {
    if (const Result<Candidate> candidate = space.sample(random)) batch.candidates.push_back(candidate->steps);
  }
  batch.candidates.push_back({step::Tile{StageId(99), 0, {2}}});
  BatchResult result = pool->measure(batch, {});
  EXPECT_TRUE(result.incumbent.ok()) << result.incumbent.reason;
  EXPECT_EQ(result.candidates.back().status, Measurement::Status::BuildFailed);
  result.candidates.pop_back();
  for (const Measurement& trial : result.candidates) EXPECT_TRUE(trial.ok() && trial.seconds > 0) << trial.reason;

  const std::vector<ModelTiming> timings =
      pool->time_models(program, {{batch.incumbent}, {batch.candidates[0]}}, 0.02, {});
  ASSERT_EQ(timings.size(), 2U);
  EXPECT_GE(timings[1].samples.size(), 3U);
  EXPECT_GT(timings[1].call_seconds.at(0), 0);
  EXPECT_GE(timings[0].turns.size(), 5);
  EXPECT_EQ(timings[0].turns.size(), timings[1].turns.size());
  EXPECT_TRUE(pool->measure(batch, {}).incumbent.ok());
}

TEST(Trials, RealSchedulesAreBuiltCheckedAndTimed) { expect_trials_pass({}); }

TEST(Trials, QuantisedOutputsDoNotSaturateAndAreCheckedStrictly) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    for (const Task& task : quantized_network(seed).tasks) {
      const message::SetTask setup = describe_task(task);
      if (byte_size(setup.arguments.back().dtype) > 1 || setup.arguments.back().elements == 1) continue;
      std::set<Bytes> values;
      for (const message::ExpectedValue& sample : setup.expected) values.insert(sample.value);
      EXPECT_GE(values.size(), 10) << seed << " " << task.name;
      EXPECT_EQ(setup.arguments.back().rounding, 0) << seed << " " << task.name;
    }
  }
}

TEST(Trials, AValueThatIsQuantisedAfterASumOfFloatsMayMoveOneStep) {
  ModelBuilder model;
  const std::string sums = model.node("MatMul", {model.input("x", {4, 8}), model.weights({8, 4})});
  model.output(model.node("QuantizeLinear", {sums, model.weights({}, 1, 2)}));
  EXPECT_EQ(allowed_rounding(extract_program(model.import()).tasks.at(0).dag, DType::UInt8), 1);
}

class Arm : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!fs::exists("/usr/bin/qemu-aarch64") || !fs::exists(built_program("tilesmith-runner-aarch64"))) {
      GTEST_SKIP() << "qemu-user or the Arm cross compiler is not installed; see .ci/packages.txt";
    }
  }

  // The oldest core, so that an instruction beyond ARMv8.0 would fail.
  const std::string runner_ =
      "qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu " + worker_program("tilesmith-runner-aarch64");
};

TEST_F(Arm, LibrariesGiveTheReferenceOutputs) {
  const BuildOptions options{.target = parse_target("cortex-a72"), .runner = runner_};
  expect_reference_outputs(small_network(), options);
  for (const char* workload : {"softmax(5,37)", "norm(2,17,9)", "depthwise_conv2d(1,7,9,13,3,pad=1)",
                               "matmul(17,29,11)", "conv2d_transpose(1,3,5,6,7,4,stride=2,pad=1)"}) {
    SCOPED_TRACE(workload);
    expect_reference_outputs(workload_program(WorkloadRegistry().find(workload)), options);
  }
}

TEST_F(Arm, QuantisedNetworksGiveTheSameBitsWithEachDotInstructionAndWithNone) {
  for (const auto& [core, emulated] :
       {std::pair("cortex-a72", "cortex-a53"), {"cortex-a76", "cortex-a76"}, {"neoverse-v2", "max"}}) {
    SCOPED_TRACE(core);
    const std::string runner = fmt::format("qemu-aarch64 -cpu {} -L /usr/aarch64-linux-gnu {}", emulated,
                                           worker_program("tilesmith-runner-aarch64"));
    expect_same_bits(quantized_network(1), {.target = parse_target(core), .runner = runner});
  }
}

TEST_F(Arm, TheRunnerReportsItsFeatures) {
  const auto features = [](const char* cpu) {
    const std::string program = worker_program("tilesmith-runner-aarch64");
    return probe_runner(fmt::format("qemu-aarch64 -cpu {} -L /usr/aarch64-linux-gnu {}", cpu, program))
        .target.features.names();
  };
  EXPECT_THAT(features("cortex-a53"), ::testing::IsEmpty());
  EXPECT_THAT(features("cortex-a76"), ::testing::ElementsAre("dotprod", "fullfp16"));
  EXPECT_THAT(features("max"), ::testing::ElementsAre("dotprod", "fullfp16", "bf16", "i8mm"));
}

TEST_F(Arm, TheRunnerReportsItsCpuAndTimesTrials) {
  expect_trials_pass({.runners = {runner_}});
  EXPECT_EQ(start_workers({.runners = {runner_}})->target().isa, Isa::Neon);
  EXPECT_GT(measure_ceilings(parse_target("cortex-a53"), runner_).flops_per_second, 0);
}

}  // namespace
}  // namespace tilesmith::testing
