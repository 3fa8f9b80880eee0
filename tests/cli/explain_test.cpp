// `explain`, `timeline`, `show --loop`, `compare --attribute` and the end of `tune`, with the real workers.
#include <gmock/gmock.h>

#include <set>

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

TEST_F(Explain, SamplesFindTheStagesOfAKernelAndItsLibraryCalls) {
  write_file(path("wave.workload"), "input X[64, 512]; Y[i, j] = sin(X[i, j])");
  const nlohmann::json phase = json("tilesmith explain wave.workload --threads 2")["tasks"].at(0)["phases"].at(0);
  EXPECT_EQ(phase["share"], 1);
  EXPECT_THAT(phase["thread_use"].get<double>(), AllOf(Gt(0), Le(1)));
  EXPECT_EQ(phase["stages"].at(0)["name"], "Y");
  EXPECT_EQ(phase["stages"].at(1)["name"], "library calls");
  EXPECT_GT(phase["stages"].at(1)["samples"], 0);
}

TEST_F(Explain, ShowPrintsTheAssemblyOfOneLoop) {
  pin_plain_loops("'matmul(48,64,32)' --threads 1");
  const std::string inner = output("tilesmith show 2 --loop k");
  EXPECT_THAT(inner, AnyOf(HasSubstr("fmadd"), HasSubstr("fmla")));
  EXPECT_GT(output("tilesmith show 2 --loop C:i").size(), inner.size());
  EXPECT_EQ(json("tilesmith show 2")["loops"].at(2)["loop"], "k");
  EXPECT_THAT(run("tilesmith show 2 --loop q").err, HasSubstr("C:i, C:j, C:k"));
}

TEST_F(Explain, ATimelineHasEachCallOnSomeThreadInOrder) {
  const nlohmann::json timeline =
      json("tilesmith timeline \"$SOURCE/resources/sample/sample.onnx\" --threads 2 --time 20ms -o run.json");
  const nlohmann::json& calls = timeline["calls"];
  ASSERT_EQ(timeline["lanes"].size(), 2);
  std::set<size_t> seen;
  for (const nlohmann::json& lane : timeline["lanes"]) {
    double now = 0;
    for (const nlohmann::json& span : lane["spans"]) {
      const nlohmann::json& call = calls.at(*seen.insert(span["call"].get<size_t>()).first);
      EXPECT_GE(span["begin_ms"].get<double>() + 2e-6, std::max(now, call["begin_ms"].get<double>()));
      now = span["end_ms"];
      EXPECT_LE(now, call["end_ms"]);
    }
  }
  EXPECT_EQ(seen.size(), calls.size());
  EXPECT_EQ(timeline["by_operator"].at(0)["name"], "Conv");
  const nlohmann::json exported = json("tilesmith export \"$SOURCE/resources/sample/sample.onnx\" --threads 2 -o net");
  for (const char* size : {"weights_bytes", "workspace_bytes"}) EXPECT_EQ(timeline["memory"][size], exported[size]);
  int64_t peak = 0;
  for (const nlohmann::json& call : calls) peak = std::max(peak, call["live_bytes"].get<int64_t>());
  EXPECT_THAT(peak, AllOf(Gt(0), Le(exported["workspace_bytes"].get<int64_t>())));
  EXPECT_EQ(nlohmann::json::parse(text_of("run.json"))["traceEvents"].at(0)["name"], calls.at(0)["name"]);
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
