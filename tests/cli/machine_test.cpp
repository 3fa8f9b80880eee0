// The real programs, in the surroundings that other machines give them.
#include <gmock/gmock.h>

#include <string>

#include "cli/shell.h"
#include "target/target.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

using Surroundings = Shell;

const std::string kTune = "tilesmith tune 'matmul(8,8,8)' ";

TEST_F(Surroundings, OpenMpsVariablesCostNoCore) {
  for (const std::string variable : {"OMP_PROC_BIND=true ", "OMP_PLACES=cores "}) {
    EXPECT_EQ(json(variable + kTune + "--trials 1")["threads"], host_target().threads) << variable;
  }
}

TEST_F(Surroundings, TuneSaysThatARunnerWasRestarted) {
  const Outcome outcome =
      run(kTune + "--trials 1 --runner 'test -e begun || { touch begun; exit 7; }; exec tilesmith-runner'");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("Restarted test -e"), HasSubstr("ended (exit status 7)")));
  EXPECT_THAT(run(kTune + "--trials 1").err, Not(HasSubstr("Restarted")));
}

TEST_F(Surroundings, TuneRecommendsAThreadForEachCore) {
  const std::string runner = "--trials 1 --runner 'mock_worker runner haswell far 0' ";
  EXPECT_THAT(run(kTune + runner).err, AllOf(HasSubstr("2 threads, which share 1 core"), HasSubstr("--threads 1")));
  EXPECT_THAT(run(kTune + runner + "--threads 2").err, Not(HasSubstr("--threads 1")));
}

TEST_F(Surroundings, ARunsRecordNamesTheFeaturesAndItsPlatformDoesNot) {
  output(kTune + "--trials 1 --runner 'mock_worker runner haswell+avxvnni far 0'");
  const auto line = nlohmann::json::parse(output("tilesmith records export | sed -n 1p"));
  EXPECT_EQ(line["target"], "x86_64-linux-gnu:haswell");
  EXPECT_EQ(line["define"]["runs"][0]["options"]["features"], nlohmann::json({"f16c", "avxvnni"}));
}

TEST_F(Surroundings, TrialsNeedNoTemporaryFolder) {
  const nlohmann::json result = json("TMPDIR=/nowhere " + kTune + "--trials 2");
  EXPECT_EQ(result["trials"], 2);
  EXPECT_EQ(result["failures"], 0);
}

}  // namespace
}  // namespace tilesmith::testing
