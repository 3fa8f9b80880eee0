// The connection to a worker, and what it carries.
#include "runner/worker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <csignal>
#include <limits>
#include <set>
#include <thread>

#include "base/cancel.h"
#include "base/files.h"
#include "mocks/mocks.h"
#include "runner/probe.h"
#include "runner/process.h"
#include "runner/trial_data.h"
#include "runner/trial_host.h"
#include "runner/trial_task.h"

namespace tilesmith {
namespace {

using ::testing::AllOf;
using testing::descendants_of;
using testing::eventually;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

const WorkerOptions kMockBuilder{kBuilderProgram, "exec " + testing::mock_worker("builder")};
const message::BuildTrial kEndlessBuild{.steps = R"([{"algorithm": "builder hangs"}])"};

TEST(TrialTask, AConstantFillsWholeLinesAndAnInputEndsAtItsGuardPage) {
  const TrialTask task({{.span = 12, .elements = 12, .constant = true}, {.span = 12, .elements = 12}}, false);
  EXPECT_EQ(std::bit_cast<uintptr_t>(task.pointers()[0]) % 64, 0);
  EXPECT_EQ((std::bit_cast<uintptr_t>(task.pointers()[1]) + 12 * sizeof(float)) % 4096, 0);
}

TEST(Wire, AMessageComesBackAsItWent) {
  const message::SetTask sent{
      "task", 3, {{.dtype = DType::Int8, .span = 9, .scale = 0.25}}, {{1, 2, Bytes(3)}}, {"code"}};
  const auto received = decode<message::SetTask>(encode(sent));
  EXPECT_EQ(received.arguments.at(0).dtype, DType::Int8);
  EXPECT_EQ(received.arguments.at(0).scale, 0.25);
  EXPECT_EQ(received.expected.at(0).value.size(), 3U);
  EXPECT_EQ(received.reference.code, "code");
}

TEST(Wire, AMessageThatIsCutOrPaddedOrClaimsTooMuchIsRefused) {
  Bytes payload = encode(message::Greeting{"program", "host", "machine", {0, 1}, host_target()});
  for (size_t size = 0; size < payload.size(); ++size) {
    EXPECT_THROW(decode<message::Greeting>(ByteView(payload).first(size)), UserError);
  }
  payload.push_back({});
  EXPECT_THROW(decode<message::Greeting>(payload), UserError);
  EXPECT_THROW(decode<message::Timings>(encode(int64_t{1} << 40)), UserError);
}

TEST(Worker, TheConnectionTestReportsTheMachine) {
  EXPECT_EQ(probe_runner("").target, host_target());
  const RunnerInfo board = probe_runner(testing::mock_worker("runner cortex-a72 board 0"));
  EXPECT_EQ(board.host, "board");
  EXPECT_EQ(board.target.name(), "aarch64-linux-gnu:cortex-a72");
  EXPECT_GT(board.round_trip_seconds, 0);
}

TEST(Worker, ARunnerWithoutAvx2SaysSoAndOneWithItNamesItsCpu) {
  if (host_target().isa == Isa::Neon) GTEST_SKIP() << "the host is not x86-64";
  if (!std::filesystem::exists("/usr/bin/qemu-x86_64"))
    GTEST_SKIP() << "qemu-user is not installed; see .ci/packages.txt";
  const auto probe = [](const std::string& cpu) {
    return probe_runner(fmt::format("qemu-x86_64 -cpu {} {}", cpu, worker_program(kRunnerProgram))).target;
  };
  for (const char* cpu : {"Nehalem", "IvyBridge", "Haswell,-fma", "Haswell,-abm"}) {
    EXPECT_THAT([&] { probe(cpu); }, ThrowsMessage<UserError>(HasSubstr("lacks AVX2"))) << cpu;
  }
  const Target haswell = probe("Haswell");
  EXPECT_EQ(haswell.name(), "x86_64-linux-gnu:haswell");
  EXPECT_EQ(haswell.features, CpuFeatures::of({CpuFeature::F16c}));
}

TEST(Worker, WhatALoginScriptPrintsIsSkipped) {
  EXPECT_EQ(probe_runner("echo Welcome; " + worker_program(kRunnerProgram)).target, host_target());
}

TEST(Worker, ACommandThatIsNoRunnerIsNamedWithWhatItSaid) {
  const auto refusal = [](const auto&... parts) { return ThrowsMessage<UserError>(AllOf(HasSubstr(parts)...)); };
  EXPECT_THAT([] { probe_runner("echo Access denied | tr a-z A-Z >&2; exit 9"); }, refusal("exit 9", "ACCESS DENIED"));
  EXPECT_THAT([] { probe_runner("yes"); }, refusal("'yes' sent rubbish"));
  EXPECT_THAT([] { probe_runner("cat"); }, refusal("'cat' sent rubbish"));
  EXPECT_THAT([] { probe_runner(kMockBuilder.command); }, refusal("is not a tilesmith-runner"));
  EXPECT_THAT([] { Worker({.command = "sleep 60", .connect_seconds = 0.1}).greet({}); }, refusal("no answer in 0.1 s"));
  EXPECT_THAT(descendants_of(getpid()), IsEmpty());
}

TEST(Worker, AnotherVersionIsRefused) {
  EXPECT_THAT([] { Worker({}).call(message::Hello{.version = 0}, 30, {}); },
              ThrowsMessage<WorkerFault>(HasSubstr("install the same Tilesmith")));
}

TEST(Worker, OneThatIsKilledWhileIdleIsReplacedOnTheSameConnection) {
  Worker runner({});
  runner.greet({});
  const std::vector<pid_t> before = descendants_of(getpid());
  ASSERT_EQ(before.size(), 2U);
  kill(before[1], SIGKILL);
  EXPECT_THAT([&] { runner.greet({}); }, ThrowsMessage<WorkerFault>(HasSubstr("crashed (Killed)")));
  EXPECT_EQ(runner.greet({}).program, kRunnerProgram);
  EXPECT_EQ(descendants_of(getpid()).at(0), before[0]);
  EXPECT_EQ(runner.restarts(), 1);
}

TEST(Worker, AStopEndsARequestThatNeverWould) {
  Worker builder(kMockBuilder);
  builder.greet({});
  std::stop_source stop;
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    stop.request_stop();
  });
  EXPECT_THROW(builder.call(kEndlessBuild, 3600, stop.get_token()), Cancelled);
  EXPECT_FALSE(builder.call(message::BuildTrial{.steps = "[]"}, 30, {}).content.empty());
}

TEST(Worker, BusyAndIdleOnesDieWithTheirParent) {
  const pid_t parent = fork();
  if (parent == 0) {
    Worker runner({}), builder(kMockBuilder);
    runner.greet({});
    builder.call(kEndlessBuild, 3600, {});
    _exit(0);
  }
  EXPECT_TRUE(eventually([&] { return descendants_of(parent).size() == 4; }));
  const std::vector<pid_t> workers = descendants_of(parent);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  kill(parent, SIGKILL);
  waitpid(parent, nullptr, 0);
  EXPECT_TRUE(eventually([&] { return std::ranges::none_of(workers, testing::is_running); }));
}

TEST(Process, AQuotedWordReachesTheCommandUnchanged) {
  const std::string text = "it's $HOME; `ls` \"*\"\n";
  Process printer("printf %s " + shell_quoted(text));
  Bytes printed(text.size());
  ASSERT_EQ(printer.read(printed, 30, {}), Process::Transfer::Done);
  EXPECT_EQ(as_text(printed), text);
}

TEST(Process, ACommandThatIsEndedMayFirstCleanUp) {
  const TemporaryFolder folder;
  const std::string script = "trap 'sleep 0.6; touch released; exit' TERM; printf x; sleep 60 & wait";
  Process slow(fmt::format("cd {} && sh -c {}; true", shell_quoted(folder.path().string()), shell_quoted(script)));
  Bytes ready(1);
  ASSERT_EQ(slow.read(ready, 30, {}), Process::Transfer::Done);
  slow.end();
  EXPECT_TRUE(std::filesystem::exists(folder.path() / "released"));
}

TEST(Ceilings, AreMeasuredInARunner) {
  const Ceilings ceilings = measure_ceilings(host_target());
  for (const double rate :
       {ceilings.flops_per_second, ceilings.memory_bytes_per_second, ceilings.cache_bytes_per_second}) {
    EXPECT_TRUE(rate > 0 && std::isfinite(rate));
  }
}

TEST(TrialData, SumsOfProductsAreExactInAnyOrder) {
  std::vector<float> values(4096);
  fill_argument({.span = 4096, .seed = 5, .scale = 0.125}, std::as_writable_bytes(std::span(values)));
  float forwards = 0;
  double backwards = 0;
  for (size_t term = 0; term < 2048; ++term) {
    forwards += values[term] * values[term + 2048];
    backwards += double{values[2047 - term]} * values[4095 - term];
  }
  EXPECT_EQ(forwards, backwards);
  EXPECT_EQ(std::set(values.begin(), values.end()).size(), 16U);
}

TEST(TrialData, FloatsMatchWithinTheToleranceAndIntegersExactly) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto difference = [](std::vector<float> actual, std::vector<float> expected, DType dtype = DType::Float32) {
    const ByteView wanted = std::as_bytes(std::span(expected));
    return first_difference(dtype, std::as_bytes(std::span(actual)), wanted, tolerance_for(dtype, wanted, 0));
  };
  EXPECT_EQ(difference({100, 0.09F, kInfinity, -NAN}, {100, 0, kInfinity, NAN}), "");
  EXPECT_EQ(difference({100, 0.11F, kInfinity}, {100, 0, kInfinity}), "element 1 is 0.11, not 0");
  EXPECT_EQ(difference({NAN}, {1}), "element 0 is nan, not 1");
  EXPECT_EQ(difference({std::bit_cast<float>(-1)}, {NAN}), "element 0 is unwritten, not nan");
  EXPECT_EQ(difference({std::bit_cast<float>(7)}, {std::bit_cast<float>(8)}, DType::Int32), "element 0 is 7, not 8");
}

TEST(AdaptiveTiming, DropsClearLosersButNotAKernelThatWasDisturbedOnce) {
  EXPECT_FALSE(may_still_win({2}));
  EXPECT_FALSE(may_still_win({1.3, 1.2}));
  EXPECT_FALSE(may_still_win(std::vector(7, 1.02)));
  EXPECT_TRUE(may_still_win({1.4, 0.9}));
  EXPECT_TRUE(may_still_win({0.9, 3, 0.95, 0.9, 0.97, 0.9, 0.92}));
}

}  // namespace
}  // namespace tilesmith
