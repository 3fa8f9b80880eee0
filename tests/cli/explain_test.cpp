// `explain`, `compare --attribute` and the end of `tune`, with the real workers.
#include <gmock/gmock.h>

#include "cli/shell.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::Le;

class Explain : public Shell {
 protected:
  // Makes a trial of the default schedule, and one of plain loops, which is pinned.
  void pin_plain_loops(const std::string& model) {
    output("tilesmith tune " + model + " --trials 1 --no-confirm --db other.db");
    nlohmann::json line = nlohmann::json::parse(output("tilesmith records export --db other.db"));
    const std::string standard = line.dump();
    line.update({{"steps", nlohmann::json::array()}, {"origin", "manual"}, {"ms", 1e3}, {"uid", std::string(32, '1')}});
    write_file(path("two.jsonl"), standard + "\n" + line.dump() + "\n");
    output("tilesmith records import two.jsonl; tilesmith pin 2");
  }
};

TEST_F(Explain, GivesEachTasksLimitAndStoresNothing) {
  const std::string model = "'conv2d(1,14,14,64,64,3,pad=1,const=W)' --threads 1";
  const nlohmann::json task = json("tilesmith explain " + model + " --db none.db")["tasks"].at(0);
  EXPECT_THAT(task["limit"], AnyOf("compute", "memory", "overhead"));
  const double share = task["share_of_limit"];
  EXPECT_THAT(share, AllOf(Gt(0), Le(1)));
  EXPECT_NEAR(task["most_to_gain_ms"], task["ms"].get<double>() * (1 - share), 1e-9);
  EXPECT_EQ(task["findings"].at(0)["kind"], "never_tuned");
  EXPECT_FALSE(std::filesystem::exists(path("none.db")));

  const nlohmann::json kernel = json("tilesmith bench " + model + " --time 20ms")["kernels"].at(0);
  EXPECT_EQ(kernel["flops_run"], task["flops_run"]);
  EXPECT_LT(kernel["flops_run"], kernel["flops"]) << "it skips the padding, or uses Winograd";
  EXPECT_NEAR(
      kernel["flops"].get<double>() / kernel["alone_ms"].get<double>() / 1e6 / kernel["roofline_gflops"].get<double>(),
      kernel["share_of_limit"], 1e-6);
  EXPECT_EQ(run("tilesmith explain " + model + " --task nothing").status, 2);
  EXPECT_THAT(run("tilesmith explain " + model + " --try luck").err, HasSubstr("idle_lanes"));
}

TEST_F(Explain, AnOfferedEditBecomesATrialAndCompareTimesTheStepsToIt) {
  const std::string model = "'matmul(48,64,32)' --threads 1";
  pin_plain_loops(model);
  EXPECT_THAT(output("tilesmith explain " + model), AllOf(HasSubstr("Idle lanes."), HasSubstr("--try idle_lanes")));
  const nlohmann::json finding =
      json("tilesmith explain " + model + " --try idle_lanes")["tasks"].at(0)["findings"].at(0);
  EXPECT_EQ(finding["tried"]["trial"], 3);
  EXPECT_EQ(finding["tried"]["status"], "ok");
  EXPECT_EQ(json("tilesmith show 3")["steps"], finding["steps"]);

  const nlohmann::json changes = json("tilesmith compare 2 3 --attribute")["attribution"]["changes"];
  EXPECT_GT(changes.size(), 2);
  for (const nlohmann::json& change : changes) EXPECT_GE(change["speedup"]["turns"], 5) << change["title"];
  EXPECT_THAT(output("tilesmith compare 2 3 --attribute"), HasSubstr("C: vector loops"));
}

TEST_F(Explain, TuningEndsBySayingWhetherMoreIsWorthIt) {
  const nlohmann::json outlook =
      json("tilesmith tune 'softmax(64,100)' --threads 1 --trials 2 --no-confirm")["more_tuning"];
  EXPECT_EQ(outlook["worth_it"], true);
  EXPECT_EQ(outlook["trials"], 2);
  EXPECT_THAT(output("tilesmith tune 'matmul(1,1,1)' --threads 1 --time 1m --no-confirm"),
              HasSubstr("More tuning is not worth it. The search has nothing left to try."));
}

}  // namespace
}  // namespace tilesmith::testing
