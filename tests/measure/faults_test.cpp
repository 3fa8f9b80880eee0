// Whatever a kernel or a worker does, it costs at most one trial, and a time counts only for the right answer.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "base/files.h"
#include "measure/doubling.h"
#include "measure/restart_log.h"
#include "runner/process.h"
#include "runner/worker.h"

namespace tilesmith::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;
using Activity = WorkerStatus::Activity;
using enum Measurement::Status;

void expect_costs_one_trial(Measurer& pool, const std::string& fault, Measurement::Status status,
                            const std::string& reason) {
  SCOPED_TRACE(fault);
  const BatchResult result = pool.measure(doubling_batch({"before", fault, "after"}), {});
  EXPECT_TRUE(result.incumbent.ok()) << result.incumbent.reason;
  EXPECT_THAT(statuses_of(result.candidates), ElementsAre(Ok, status, Ok));
  EXPECT_THAT(result.candidates[1].reason, HasSubstr(reason));
  EXPECT_EQ(result.candidates[1].samples.empty(), status != Ok);
}

TEST(Faults, AWrongAnswerGetsNoTime) {
  const auto pool = start_workers(with_mock_builder());
  expect_costs_one_trial(*pool, "wrong", WrongAnswer, "element 63 is");
  expect_costs_one_trial(*pool, "unwritten", WrongAnswer, "element 7 is unwritten");
  expect_costs_one_trial(*pool, "reads scratch", WrongAnswer, "element 63 is");
  EXPECT_EQ(runners_of(*pool)[0].restarts, 0);
}

TEST(Faults, AnAccessThatLeavesItsBufferIsCaught) {
  PoolOptions options = with_mock_builder();
  options.threads = 2;
  const auto pool = start_workers(options);
  for (const char* fault : {"overreads", "overruns", "overruns scratch", "overruns local", "writes input"}) {
    expect_costs_one_trial(*pool, fault, Crashed, "tilesmith-runner");
  }
  expect_costs_one_trial(*pool, "underruns", WrongAnswer, "before the start");
}

TEST(Faults, AKernelMayCrashPrintOrEatMemory) {
  PoolOptions options = with_mock_builder();
  options.memory_limit = 200 << 20;
  const auto pool = start_workers(options);
  expect_costs_one_trial(*pool, "crashes", Crashed, "Illegal instruction");
  expect_costs_one_trial(*pool, "exits", Crashed, "crashed (exit status 3)");
  expect_costs_one_trial(*pool, "prints", Ok, "");
  expect_costs_one_trial(*pool, "eats memory", Crashed, "tilesmith-runner");
}

TEST(Faults, ABuilderMayRefuseCrashOrEatMemory) {
  PoolOptions options = with_mock_builder();
  options.memory_limit = 200 << 20;
  const auto pool = start_workers(options);
  expect_costs_one_trial(*pool, "builder refuses", BuildFailed, "no such algorithm");
  expect_costs_one_trial(*pool, "builder crashes", BuildFailed, "Illegal instruction");
  expect_costs_one_trial(*pool, "builder eats memory", BuildFailed, "memory");
}

TEST(Faults, AHangEndsAtTheDeadline) {
  PoolOptions options = with_mock_builder();
  options.build_deadline = options.run_deadline = 1s;
  const auto pool = start_workers(options);
  expect_costs_one_trial(*pool, "hangs", TimedOut, "did not finish in");
  expect_costs_one_trial(*pool, "builder hangs", BuildFailed, "did not finish in 1 s");
}

TEST(Faults, ADefaultThatDisagreesWithTheEvaluatorVouchesForNothing) {
  const auto pool = start_workers(with_mock_builder());
  for (const std::string fault : {"wrong", "unwritten"}) {
    Batch batch = doubling_batch({fault, "sound"});
    batch.subject.default_steps = batch.incumbent = schedule_that(fault);
    const BatchResult result = pool->measure(batch, {});
    EXPECT_EQ(result.incumbent.status, WrongAnswer);
    EXPECT_THAT(result.incumbent.reason, HasSubstr("reference evaluator"));
    EXPECT_THAT(statuses_of(result.candidates), Each(Cancelled));
  }
}

TEST(Faults, ComparingSetsAsideWhatFails) {
  const auto pool = start_workers(with_mock_builder());
  const Batch batch = doubling_batch({"crashes", "first", "wrong", "second"});
  const std::vector<Measurement> results = pool->compare(batch.subject, batch.candidates, 6, {});
  ASSERT_THAT(statuses_of(results), ElementsAre(Crashed, Ok, WrongAnswer, Ok));
  EXPECT_EQ(results[1].ratio, 1);
  EXPECT_EQ(results[3].samples.size(), 6U);
}

// Returns whether the run was long enough to reach the message.
bool survives_fault_at(int message, const std::string& fault, std::chrono::milliseconds deadline = 30s) {
  SCOPED_TRACE(fmt::format("{} at message {}", fault, message));
  const TemporaryFolder folder;
  const std::filesystem::path witness = folder.path() / "witness";
  PoolOptions options =
      with_mock_builder({mock_worker(fmt::format("relay {} {} {}", message, fault, shell_quoted(witness.string())))});
  options.jobs_per_worker = 2;
  options.run_deadline = deadline;
  const BatchResult result = start_workers(options)->measure(doubling_batch({"a", "b", "c"}), {});
  EXPECT_TRUE(result.incumbent.ok()) << result.incumbent.reason;
  EXPECT_THAT(statuses_of(result.candidates), Each(Ok));
  return std::filesystem::exists(witness);
}

TEST(Faults, AConnectionMayBreakAtAnyMessageAndLoseNoTrial) {
  int message = 1;
  while (survives_fault_at(message, "dies")) ++message;
  EXPECT_GT(message, 16);
  // A garbled first answer looks like a login banner, and the wait for a real one is long.
  for (int garbled = 3; garbled < message; ++garbled) EXPECT_TRUE(survives_fault_at(garbled, "garbles"));
  EXPECT_TRUE(survives_fault_at(7, "hangs", 500ms));
  EXPECT_THAT(descendants_of(getpid()), IsEmpty());
}

TEST(Faults, WithNoWorkerLeftTheReasonIsThrown) {
  EXPECT_THAT([] { start_workers({.runners = {"echo NO ROUTE | tr A-Z a-z >&2"}}); },
              ThrowsMessage<UserError>(HasSubstr("no route")));
  const auto no_builder = start_workers({.builder = "exit 3"});
  EXPECT_THAT([&] { no_builder->measure(doubling_batch({}), {}); },
              ThrowsMessage<UserError>(HasSubstr("exit status 3")));
  const auto always_dies = start_workers(with_mock_builder({mock_worker("relay 5 dies /proc/no-witness")}));
  EXPECT_THAT([&] { always_dies->measure(doubling_batch({"a"}), {}); },
              ThrowsMessage<UserError>(HasSubstr("no worker is left")));
}

TEST(Faults, WorkersAreRecycled) {
  PoolOptions options = with_mock_builder();
  options.jobs_per_worker = 2;
  const auto pool = start_workers(options);
  EXPECT_THAT(statuses_of(pool->measure(doubling_batch({"a", "b", "c", "d", "e"}), {}).candidates), Each(Ok));
  for (const WorkerStatus& worker : pool->workers()) {
    EXPECT_EQ(worker.jobs, 6);
    EXPECT_EQ(worker.restarts, 2);
  }
  EXPECT_THAT(RestartLog().news(pool->workers()), IsEmpty());
}

TEST(Faults, ARestartAfterAFaultIsToldOnce) {
  const auto pool = start_workers(with_mock_builder());
  RestartLog log;
  pool->measure(doubling_batch({"builder refuses", "wrong", "builder crashes", "crashes", "exits"}), {});
  EXPECT_THAT(log.news(pool->workers()),
              ElementsAre(HasSubstr("Restarted builder 1: "),
                          HasSubstr("Restarted runner 2 times: tilesmith-runner crashed (exit status 3)")));
  EXPECT_THAT(log.news(pool->workers()), IsEmpty());
}

TEST(Faults, AStopKeepsWhatIsDoneAndThePoolGoesOn) {
  PoolOptions options = with_mock_builder();
  options.run_deadline = 1h;
  const auto pool = start_workers(options);
  std::stop_source stop;
  auto result = std::async([&] { return pool->measure(doubling_batch({"a", "hangs", "b"}), stop.get_token()); });
  EXPECT_TRUE(eventually([&] { return runners_of(*pool)[0].jobs == 2; }));
  stop.request_stop();
  EXPECT_THAT(statuses_of(result.get().candidates), ElementsAre(Ok, Cancelled, Cancelled));
  EXPECT_EQ(pool->measure(doubling_batch({"a"}), stop.get_token()).incumbent.status, Cancelled);
  EXPECT_THAT(statuses_of(pool->measure(doubling_batch({"b"}), {}).candidates), ElementsAre(Ok));
}

TEST(Machines, ALostRunnersWorkGoesToAnother) {
  const TemporaryFolder folder;
  const std::string witness = shell_quoted((folder.path() / "witness").string());
  const auto pool = start_workers(with_mock_builder(
      {fmt::format("test ! -e {} && {}", witness, mock_worker("relay 7 dies " + witness)),
       fmt::format("until test -e {}; do sleep 0.02; done; {}", witness, worker_program(kRunnerProgram))}));
  EXPECT_THAT(statuses_of(pool->measure(doubling_batch({"a", "b", "c"}), {}).candidates), Each(Ok));
  EXPECT_TRUE(eventually([&] { return runners_of(*pool)[0].activity == Activity::Lost; }));
  EXPECT_EQ(runners_of(*pool)[1].jobs, 3);
  EXPECT_EQ(pool->runner_count(), 1);
}

TEST(Machines, CodeIsForTheFirstRunnersCpuAndUnlikeOnesAreLeftOut) {
  const auto pool = start_workers(with_mock_builder(
      {"sleep 0.2; " + mock_worker("runner cortex-a72 one 0"), mock_worker("runner neoverse-n1 two 0")}));
  EXPECT_EQ(pool->target().cpu, "cortex-a72");
  EXPECT_THAT(statuses_of(pool->measure(doubling_batch({"a", "b"}), {}).candidates), Each(Ok));
  ASSERT_TRUE(eventually([&] { return pool->runner_count() == 1; }));
  EXPECT_THAT(runners_of(*pool)[1].detail, HasSubstr("is a aarch64-linux-gnu:neoverse-n1"));
  EXPECT_EQ(runners_of(*pool)[1].jobs, 0);

  PoolOptions options = with_mock_builder({mock_worker("runner haswell old 0")});
  options.target = parse_target("znver4");
  EXPECT_THAT([&] { start_workers(options); }, ThrowsMessage<UserError>(HasSubstr("cannot run on")));
}

// How many trials the runner does while a build is stuck.
int64_t timed_during_a_build(const std::vector<std::string>& runners, int64_t awaited) {
  PoolOptions options = with_mock_builder(runners);
  options.build_deadline = 1h;
  const auto pool = start_workers(options);
  std::stop_source stop;
  const auto result = std::async([&] { pool->measure(doubling_batch({"a", "builder hangs"}), stop.get_token()); });
  eventually([&] { return pool->workers()[0].jobs == 2 && runners_of(*pool)[0].jobs >= awaited; });
  std::this_thread::sleep_for(100ms);
  const int64_t timed = runners_of(*pool)[0].jobs;
  stop.request_stop();
  return timed;
}

TEST(Machines, BuildingOverlapsTimingOnlyOnOtherCores) {
  EXPECT_EQ(timed_during_a_build({}, 0), 0);
  EXPECT_EQ(timed_during_a_build({worker_program(kRunnerProgram)}, 0), 0);
  EXPECT_EQ(timed_during_a_build({mock_worker("runner haswell far 0")}, 2), 2);
}

TEST(Machines, RunnersWorkSideBySideUnlessTheyShareCores) {
  for (const auto& [second_machine, expected] : {std::pair("two", 2), std::pair("one", 1)}) {
    const auto pool = start_workers(with_mock_builder(
        {mock_worker("runner haswell one 100"), mock_worker(fmt::format("runner haswell {} 100", second_machine))}));
    ASSERT_TRUE(eventually([&] { return runners_of(*pool)[1].activity == Activity::Idle; }));
    const auto result = std::async([&] { pool->measure(doubling_batch({"a", "b", "c", "d", "e", "f"}), {}); });
    int64_t most = 0;
    while (result.wait_for(2ms) != std::future_status::ready) {
      most = std::max(most, std::ranges::count(runners_of(*pool), Activity::Timing, &WorkerStatus::activity));
    }
    EXPECT_EQ(most, expected);
  }
}

TEST(Timing, TheSameCodeIsTimedOnce) {
  Batch batch = doubling_batch({"a", "b", "a", "old"});
  batch.timed_code.insert("old");
  const BatchResult result = start_workers(with_mock_builder())->measure(batch, {});
  EXPECT_THAT(statuses_of(result.candidates), ElementsAre(Ok, Ok, Duplicate, Duplicate));
}

TEST(Timing, ALoserGetsFewRoundsAndARatioToTheIncumbent) {
  const BatchResult result = start_workers(with_mock_builder())->measure(doubling_batch({"slow"}), {});
  const Measurement& slow = result.candidates[0];
  EXPECT_GE(slow.seconds, 2e-3);  // it sleeps for so long, some thousand times the incumbent's time
  EXPECT_GT(slow.ratio, 2);
  EXPECT_LE(slow.samples.size(), 2U);
}

}  // namespace
}  // namespace tilesmith::testing
