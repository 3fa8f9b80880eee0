#include <fmt/ranges.h>

#include <algorithm>

#include "records/fixture.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

using nlohmann::json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Exchange = StoreFixture;

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

std::string distilled(const Store& store, const TrialFilter& filter = {}) {
  std::ostringstream out;
  distill_records(store, filter, out);
  return out.str();
}

TEST_F(Exchange, ALineHasTheDocumentedFields) {
  Store store(path());
  const std::vector<TrialId> ids = fill(store);
  const std::vector<std::string> lines = lines_of(exported(store));
  ASSERT_EQ(lines.size(), 4);
  const json good = json::parse(lines[1]);
  EXPECT_EQ(good["id"], ids[1].value);
  EXPECT_EQ(good["task"], key);
  EXPECT_EQ(good["status"], "ok");
  EXPECT_EQ(good["ms"], 2);
  EXPECT_EQ(good["steps"][0]["step"], "tile");
  EXPECT_EQ(json::parse(lines[3])["status"], "crash");
  EXPECT_TRUE(json::parse(lines[3])["ms"].is_null());
}

TEST_F(Exchange, ARoundTripLosesNothingAndASecondAddsNothing) {
  Store source(path());
  const std::vector<TrialId> ids = fill(source);
  source.pin(ids[2]);
  source.set_baseline(ids[0]);
  const std::string text = exported(source);

  Store imported(path("imported.db"));
  Store merged(path("merged.db"));
  for (const int64_t added : {4, 0}) {
    EXPECT_EQ(import_text(imported, text).added, added);
    EXPECT_EQ(merge_store(merged, path()).added, added);
    for (const Store* copy : {&imported, &merged}) {
      EXPECT_EQ(exported(*copy), text);
      EXPECT_EQ(copy->standing(key, platform).best_ms, 2);
      EXPECT_EQ(copy->standing(key, platform).pinned_ms, 1);
      EXPECT_EQ(copy->estimates(copy->runs().at(0).id).size(), 1);
      EXPECT_TRUE(copy->task(key));
    }
  }
  EXPECT_EQ(merge_store(source, path()).duplicates, 4);
}

TEST_F(Exchange, ABestThatWasTakenBackStaysSoInACopy) {
  Store source(path());
  source.set_best(fill(source)[0]);
  Store copy(path("copy.db"));
  import_text(copy, exported(source));
  EXPECT_EQ(copy.standing(key, platform).best_ms, 4);
}

TEST_F(Exchange, MergingKeepsTheFasterBest) {
  Store slow(path("slow.db"));
  Store fast(path("fast.db"));
  fill(slow);
  fast.add_trial(trial(begin(fast, platform), 1.5, TrialOrigin::Descent, true));
  merge_store(fast, slow.path());
  merge_store(slow, fast.path());
  for (const Store* store : {&slow, &fast}) {
    EXPECT_EQ(store->standing(key, platform).best_ms, 1.5);
    EXPECT_EQ(store->count_trials(), 5);
  }
  EXPECT_THAT(error_of([&] { merge_store(fast, path("missing.db")); }), HasSubstr("no such store"));
}

TEST_F(Exchange, DistillingKeepsTheBestOfEachPlatformAndIsStable) {
  Store store(path());
  fill(store);
  platform.threads = 8;
  fill(store);
  const std::string text = distilled(store);
  ASSERT_EQ(lines_of(text).size(), 2);
  EXPECT_EQ(lines_of(distilled(store, {.platform = platform})).size(), 1);

  Store copy(path("copy.db"));
  import_text(copy, text);
  EXPECT_EQ(copy.standing(key, platform).best_ms, 2);
  EXPECT_EQ(distilled(copy), text);
  EXPECT_EQ(import_text(store, text).added, 0);
  EXPECT_EQ(import_text(copy, exported(store)).added, 6);
}

TEST_F(Exchange, ABadLineIsReportedByNumberAndTheRestLoad) {
  Store source(path());
  fill(source);
  const std::vector<std::string> lines = lines_of(exported(source));
  const auto changed = [&](const char* field, const json& value) {
    json line = json::parse(lines[1]);
    line[field] = value;
    return line.dump();
  };
  const std::vector<std::string> bad{lines[1].substr(0, 40),  "[1]",
                                     changed("ms", -1),       changed("status", "fine"),
                                     changed("threads", 1.5), changed("steps", {{{"step", "melt"}}}),
                                     changed("format", 2),    std::string(100'000, '[')};
  Store store(path("copy.db"));
  const ImportReport report = import_text(store, fmt::format("{}\n{}\n{}", lines[0], fmt::join(bad, "\n"), lines[1]));
  EXPECT_EQ(report.added, 2);
  ASSERT_EQ(report.bad_lines.size(), bad.size());
  EXPECT_EQ(report.bad_lines[6].number, 8);
  EXPECT_THAT(report.bad_lines[6].reason, HasSubstr("newer Tilesmith"));
  EXPECT_THAT(error_of([&] { import_text(store, "<html>\n"); }), HasSubstr("lines.jsonl: holds no records; line 1"));
  EXPECT_THAT(error_of([&] { import_records(store, path("copy.db")); }), HasSubstr("merge it instead"));
}

constexpr std::string_view kTvmLines =
    R"({"i": [["[\"matmul\", 8, 8, 8]", "llvm -keys=cpu ", [4, 64, 64, 0, 0, 0, 0, 0]], [[], [["SP", 2, 0, 8, [2, 1], 1], ["AN", 2, 0, 3]]]], "r": [[0.002, 0.004], 0, 1.5, 1700000000], "v": "v0.6"})"
    "\n"
    R"({"i": [["[\"matmul\", 8, 8, 8]", "llvm -keys=cpu ", [4, 64, 64, 0, 0, 0, 0, 0]], [[], []]], "r": [[1e+10], 7, 10, 1700000009], "v": "v0.6"})"
    "\n";

TEST_F(Exchange, ATvmLineBecomesATrialOnAPlatformOfItsOwn) {
  Store store(path());
  import_text(store, std::string(kTvmLines));
  const std::vector<TrialRow> rows = store.trial_rows({});
  ASSERT_EQ(rows.size(), 2);
  const Trial good = *store.trial(rows[0].id);
  EXPECT_DOUBLE_EQ(good.ms, 3);
  EXPECT_EQ(good.platform, (Platform{"llvm -keys=cpu", 4, Platform::kTvmRevision}));
  EXPECT_THAT(tvm_step_lines(good), ElementsAre("split stage 2 iterator 0 extent 8 lengths [2,1] inner_to_outer 1",
                                                "annotate stage 2 iterator 0 kind parallel"));
  EXPECT_EQ(store.tasks().at(0).name, "matmul(8, 8, 8)");
  EXPECT_EQ(rows[1].status, TrialStatus::RunTimeout);
  EXPECT_EQ(rows[1].seconds, 9);
  const std::string odd_key = R"({"i": [["matmul", "llvm"], [[], []]], "r": [[0.5], 0, 1, 1]})";
  EXPECT_THAT(error_of([&] { import_text(store, odd_key); }), HasSubstr("the workload key is not a JSON list"));
}

TEST_F(Exchange, AByteOrderMarkCrlfAndBlankLinesChangeNothing) {
  Store source(path());
  fill(source);
  const std::string clean = exported(source) + std::string(kTvmLines);
  Store expected(path("clean.db"));
  import_text(expected, clean);
  Store store(path("saved.db"));
  const ImportReport report =
      import_text(store, fmt::format("\xEF\xBB\xBF{}", fmt::join(lines_of(clean), " \r\n\r\n")));
  EXPECT_EQ(report.added, 6);
  EXPECT_EQ(report.bad_line_count, 0);
  EXPECT_EQ(exported(store), exported(expected));
}

TEST_F(Exchange, EveryLineIsImportedOrCountedWhateverEndsOrIndentsIt) {
  Store source(path());
  fill(source);
  const std::vector<std::string> lines =
      lines_of("# kept in git\n" + exported(source) + "rubbish\n" + std::string(kTvmLines));
  int stores = 0;
  for (const char* between : {"\r", "\n  ", "\r\n\t", "\r "}) {
    Store store(path(fmt::format("{}.db", ++stores)));
    const ImportReport report = import_text(store, fmt::format("{}", fmt::join(lines, between)));
    EXPECT_EQ(report.added, 6);
    EXPECT_EQ(report.comments, 1);
    ASSERT_EQ(report.bad_line_count, 1);
    EXPECT_EQ(report.bad_lines[0].number, 6);
  }
}

TEST_F(Exchange, PublishedTvmLogsLoadAndSurviveARoundTrip) {
  if (!test_data_folder()) GTEST_SKIP() << "TILESMITH_TEST_DATA is not set";
  const std::map<std::string, int64_t> logs{{"ansor_resnet50_nhwc_llvm_v0.5.json", 26},
                                            {"ansor_single_ops_v0.2_v0.3_v0.6.json", 3},
                                            {"ansor_resnet18_nchwc_x86_v0.6.json", 171},
                                            {"ansor_matmul_cuda_with_error_v0.6.json", 200}};
  Store store(path());
  for (const auto& [name, count] : logs) {
    const ImportReport report = import_records(store, *test_data_folder() / "tvm-logs" / name);
    EXPECT_EQ(report.added, count) << name;
    EXPECT_EQ(report.bad_line_count, 0) << name;
    EXPECT_EQ(import_records(store, *test_data_folder() / "tvm-logs" / name).added, 0) << name;
  }
  EXPECT_EQ(std::ranges::count(store.trial_rows({}), TrialStatus::Ok, &TrialRow::status), 399);
  EXPECT_EQ(lines_of(distilled(store)).size(), store.tasks().size());
  Store copy(path("copy.db"));
  import_text(copy, exported(store));
  EXPECT_EQ(exported(copy), exported(store));
}

}  // namespace
}  // namespace tilesmith::testing
