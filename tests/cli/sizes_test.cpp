// Ranges, typical sizes and state on the command line.
#include <gmock/gmock.h>

#include <map>
#include <set>
#include <sstream>

#include "base/npy.h"
#include "cli/shell.h"
#include "session/sized_models.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Json = nlohmann::json;

class Sizes : public Shell {
 protected:
  void SetUp() override {
    write_file(path("encoder.onnx"), encoder_model());
    write_file(path("cache.onnx"), cache_model());
    write_file(path("pairs.onnx"), pairs_model());
  }

  void save(const std::string& name, const TensorData& value) const { write_file(path(name), to_npy(value)); }
  TensorData result() const { return parse_npy(read_file(path("out/output_0.npy"))); }
  static std::vector<int64_t> lengths_in(const Json& points) {
    std::vector<int64_t> lengths;
    for (const Json& point : points) lengths.push_back(point["at"]["length"]);
    return lengths;
  }

  const std::string encoder_ = " encoder.onnx --dim batch=1 --dim length=1..256 --typical length=1,13,200 --threads 1 ";
  const std::string cache_ = " cache.onnx --dim length=1..4 --dim past=0..9 --state 'present.*=past.*' --threads 1 ";
};

TEST_F(Sizes, WrongOnesAreUsageErrorsThatSayWhy) {
  const std::pair<std::string, std::string> cases[] = {
      {"tasks pairs.onnx --dim length=8..2", "as in 2..8"},
      {"tasks pairs.onnx --dim length=2..", "a range such as 1..512"},
      {"tasks pairs.onnx --dim length=-2..8", "a range such as 1..512"},
      {"tasks pairs.onnx --dim length=2..99999999999", "or less"},
      {"tasks pairs.onnx --dim width=2..8", "'width'"},
      {"tasks pairs.onnx --shape x=8..2", "as in 2..8"},
      {"tasks pairs.onnx --dim length=2..8 --typical length=2,10", "10"},
      {"tasks pairs.onnx --dim length=2..8 --typical length=2,,4", "commas"},
      {"tasks pairs.onnx --dim length=2..8 --typical width=2", "width"},
      {"tasks cache.onnx --state present.0", "the input that it feeds"},
      {"tasks cache.onnx --state 'present.*=past.0'", "one * on each side"},
      {"tasks cache.onnx --dim length=1 --dim past=0..4 --state nothing=past.0", "nothing"},
      {"tasks 'matmul(4,4,4)' --dim m=1..4", "no size that can vary"},
      {"bench pairs.onnx --dim length=2..8 --at length=10", "outside its range, 2..8"},
      {"bench pairs.onnx --dim length=2..8 --at length=3", "pair up"},
      {"bench pairs.onnx --dim length=2..8 --at length=2..4", "one value"},
      {"bench pairs.onnx --dim length=2 --at length=2", "no varying size 'length'"}};
  for (const auto& [command, cause] : cases) {
    const Outcome outcome = run("tilesmith " + command);
    EXPECT_EQ(outcome.status, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause)) << command;
  }
}

TEST_F(Sizes, OfAValueAndARangeTheLastCounts) {
  const Outcome outcome = run("tilesmith tasks pairs.onnx --dim length=4 --dim length=2..8 --json");
  EXPECT_THAT(outcome.err, HasSubstr("--dim length=2..8 overrides --dim length=4"));
  EXPECT_EQ(Json::parse(outcome.out)["sizes"][0]["high"], 8);
  EXPECT_TRUE(json("tilesmith tasks pairs.onnx --dim length=2..8 --dim length=4")["sizes"].empty());
}

TEST_F(Sizes, TheAdviceForOpenSizesHasRangesAndStateThatWork) {
  const std::string advice = run("tilesmith tasks cache.onnx").err;
  const size_t start = advice.find("vary with ") + std::string("vary with ").size();
  const std::string options = advice.substr(start, advice.find(":\n", start) - start);
  EXPECT_THAT(options, AllOf(HasSubstr("length=1..512"), HasSubstr("past=0.."), HasSubstr("present.*=past.*")));
  EXPECT_EQ(json("tilesmith tasks cache.onnx " + options)["sizes"].size(), 2);
}

TEST_F(Sizes, SeveralModelsEachTakeTheRangesAndStateThatTheyHave) {
  const Json listed = json(
      "tilesmith tasks pairs.onnx cache.onnx --dim length=2..4 --dim past=0..9 --typical past=5 --state "
      "'present.*=past.*'");
  ASSERT_EQ(listed["sizes"].size(), 3);
  EXPECT_EQ(listed["sizes"][2]["name"], "past");
  EXPECT_EQ(listed["sizes"][2]["typical"], Json({5}));
}

TEST_F(Sizes, RunTakesAnyShapeInTheRangeAndRefusesTheOthers) {
  save("four.npy", floats({4}, {1, 2, 3, 4}));
  save("three.npy", floats({3}, {1, 2, 3}));
  save("ten.npy", random_floats({10}, 1));
  const std::string command = "tilesmith run pairs.onnx --dim length=2..8 -o out --input x=";
  output(command + "four.npy");
  EXPECT_EQ(result(), floats({2, 2}, {-1, -2, -3, -4}));
  for (const auto& [file, cause] : {std::pair("three.npy", "pair up"), std::pair("ten.npy", "10")}) {
    const Outcome outcome = run(command + file);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST_F(Sizes, RunStartsFromAnEmptyStateAndDoesNotWriteIt) {
  save("rows.npy", floats({1, 2, 2}, {1, 10, 3, 30}));
  const Json written = json("tilesmith run" + cache_ + "rows.npy -o out");
  ASSERT_EQ(written["outputs"].size(), 1);
  EXPECT_EQ(written["outputs"][0]["name"], "y");
  EXPECT_EQ(result(), floats({1, 2}, {2, 20}));
  EXPECT_TRUE(json("tilesmith check" + cache_ + "--input x=rows.npy --expect y=out/output_0.npy")["passed"]);
}

TEST_F(Sizes, ExportNamesTheNodeThatRefusesSomeAndTakesASample) {
  save("four.npy", floats({4}, {1, 2, 3, 4}));
  save("three.npy", floats({3}, {1, 2, 3}));
  const Outcome outcome = run("tilesmith export pairs.onnx --dim length=2..8 --input x=four.npy -o lib --json");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("pair up"));
  EXPECT_EQ(Json::parse(outcome.out)["refused_sizes"].at(0)["example"]["length"].get<int>() % 2, 1);
  EXPECT_EQ(Json::parse(text_of("lib/manifest.json"))["inputs"][0]["shape"], Json({8}));

  EXPECT_EQ(run("tilesmith export pairs.onnx --dim length=2..8 --input x=three.npy -o none").status, 1);
  EXPECT_FALSE(std::filesystem::exists(path("none")));
  output("tilesmith export pairs.onnx --input x=four.npy -o fixed");
  EXPECT_EQ(Json::parse(text_of("fixed/manifest.json"))["inputs"][0]["shape"], Json({4}));
}

TEST_F(Sizes, TasksAndTrialsCarryTheirs) {
  const Json listed = json("tilesmith tasks" + encoder_);
  EXPECT_EQ(listed["sizes"][0]["typical"], Json({1, 13, 200}));
  std::map<std::string, Json> sizes;
  for (const Json& task : listed["tasks"]) {
    sizes[task["key"]] = task["sizes"];
    EXPECT_THAT(task["sizes"]["length"].get<int>(), ::testing::AnyOf(1, 13, 200));
  }
  EXPECT_THAT(output("tilesmith tasks" + encoder_), AllOf(HasSubstr("1 of "), HasSubstr("length=200")));

  EXPECT_EQ(json("tilesmith tune" + encoder_ + "--trials 12")["trials"], 12);
  std::istringstream lines(output("tilesmith records export"));
  std::set<Json> seen;
  for (std::string line; std::getline(lines, line);) {
    const Json record = Json::parse(line);
    if (sizes.contains(record["task"])) EXPECT_EQ(record["sizes"], sizes[record["task"]]);
    seen.insert(record["sizes"]);
  }
  EXPECT_GT(seen.size(), 1);
  EXPECT_THAT(output("tilesmith show 1"), HasSubstr("length="));
}

TEST_F(Sizes, SavedTasksCanBeTunedButNotBuilt) {
  output("tilesmith tasks" + encoder_ + "--save tasks.json");
  EXPECT_EQ(json("tilesmith tune tasks.json --trials 1 --threads 1")["failures"], 0);
  EXPECT_THAT(run("tilesmith export tasks.json -o out").err, HasSubstr("a part of their model"));
}

TEST_F(Sizes, BenchAndCheckCoverTheTypicalOnes) {
  output("tilesmith tune" + encoder_ + "--trials 1");
  const Json bench = json("tilesmith bench" + encoder_ + "--time 20ms --at length=7");
  EXPECT_EQ(bench["at"]["length"], 7);
  EXPECT_THAT(lengths_in(bench["sizes"]), ElementsAre(1, 7, 13, 200));
  EXPECT_EQ(bench["tuned_ms"], bench["sizes"][1]["tuned_ms"]);
  int64_t flops = 0;
  for (const Json& kernel : bench["kernels"]) flops += kernel["weight"].get<int64_t>() * kernel["flops"].get<int64_t>();
  EXPECT_EQ(flops, 7 * (2 * 32 * 64 + 64 + 2 * 64 * 16));
  EXPECT_EQ(json("tilesmith bench" + encoder_ + "--history")["benchmarks"].at(0)["sizes"], bench["sizes"]);

  const Json checked = json("tilesmith check" + encoder_);
  EXPECT_TRUE(checked["passed"]);
  EXPECT_EQ(checked["at"]["length"], 13);
  EXPECT_THAT(lengths_in(checked["sizes"]), ElementsAre(1, 13, 200));
  EXPECT_THAT(lengths_in(json("tilesmith check" + encoder_ + "--at length=255")["sizes"]), ElementsAre(255));
}

TEST_F(Sizes, ACheckThatFailsSaysAtWhich) {
  save("four.npy", floats({4}, {1, 2, 3, 4}));
  save("wrong.npy", floats({2, 2}, {1, 2, 3, 4}));
  const Outcome outcome = run("tilesmith check pairs.onnx --dim length=2..8 --input x=four.npy --expect y=wrong.npy");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("at length=4"));
}

TEST_F(Sizes, ExplainTimelineAndReportAreOfOneRun) {
  const Json explained = json("tilesmith explain" + encoder_ + "--at length=100");
  EXPECT_EQ(explained["at"]["length"], 100);
  for (const Json& task : explained["tasks"]) EXPECT_GT(task["weight"], 0);
  const Json timeline = json("tilesmith timeline" + encoder_ + "--at length=100 --time 20ms");
  EXPECT_EQ(timeline["memory"]["callers_bytes"], 100 * (32 + 16) * 4);
  output("tilesmith report" + cache_ + "--at past=5,length=2 --time 20ms -o report.html");
  EXPECT_THAT(text_of("report.html"), AllOf(HasSubstr("length=2, past=5"), HasSubstr("each typical size")));
}

}  // namespace
}  // namespace tilesmith::testing
