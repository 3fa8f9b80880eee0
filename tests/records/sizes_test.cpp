// What a store keeps of sizes that vary.
#include "compute/dag_json.h"
#include "compute/varying.h"
#include "records/fixture.h"
#include "records/timing_log.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

using nlohmann::json;

class VaryingRecords : public StoreFixture {
 protected:
  // It copies up to 100 values, and is tuned at 17.
  VaryingRecords() {
    const Size length = Size::of({.name = "it's long", .low = 1, .high = 100, .typical = 17});
    Dag dag;
    const auto add = [&](const char* name, Role role) {
      Tensor tensor{name, role};
      tensor.lay_out({length}, {1});
      return dag.add_tensor(tensor);
    };
    const TensorId x = add("x", Role::Input), y = add("y", Role::Output);
    Stage stage{"y"};
    const Affine i = stage.add_axis("i", length);
    stage.store = {y, {i}};
    stage.body = dag.load(x, {i});
    dag.stages.push_back(stage);
    dag = tuned_at(dag, SizeValues{17});
    key = structural_key(dag);
    program.tasks = {{key, "copy", dag, {}, 1}};
  }

  const NamedSizes sizes_{{"it's long", 17}};
};

TEST_F(VaryingRecords, EachLineHasItsSizesAndARoundTripKeepsThem) {
  Store store(path());
  fill(store);
  const std::string lines = exported(store);
  const std::string second =
      lines.substr(lines.find('\n') + 1, lines.find('\n', lines.find('\n') + 1) - lines.find('\n'));
  EXPECT_EQ(json::parse(second)["sizes"], json(sizes_));

  Store whole(path("whole.db"));
  import_text(whole, lines);
  EXPECT_EQ(exported(whole), lines);
  EXPECT_EQ(typical_text(whole.task(key)->dag), "it's long=17");

  Store undefined(path("undefined.db"));
  import_text(undefined, second);
  EXPECT_EQ(undefined.tasks().at(0).sizes, sizes_);

  json wrong = json::parse(second);
  for (const json& value : {json{{"n", -1}}, json{{"n", "1"}}, json::array({17})}) {
    wrong["sizes"] = value;
    EXPECT_THAT(error_of([&] { import_text(undefined, wrong.dump()); }), ::testing::HasSubstr("size")) << value;
  }
}

TEST_F(VaryingRecords, AnOlderStoreGainsThemAndItsOwnLinesGetNone) {
  write_file(path(), read_file(source_folder() / "tests/records/versions/2.db"));
  const Store reader(path(), Store::Access::Read);
  const std::string before = exported(reader);
  Store writer(path());
  fill(writer);
  EXPECT_THAT(exported(reader), ::testing::StartsWith(before));
  EXPECT_TRUE(reader.tasks().front().sizes.empty());
  EXPECT_EQ(reader.tasks().back().sizes, sizes_);
}

TEST_F(VaryingRecords, ABenchmarkKeepsEachSizeThroughAMerge) {
  Store source(path("source.db"));
  StoredBenchmark whole{platform, "digest", {4}, {2}, 4, 2, 2.5, false, 100, {}, sizes_};
  whole.by_size.push_back({.p50_ms = 7, .peers = {{.name = "openvino", .p50_ms = 9}}, .sizes = {{"it's long", 90}}});
  add_benchmark(source, program, whole);
  Store store(path());
  for (int time = 0; time < 2; ++time) merge_store(store, source.path());
  const StoredBenchmark kept = benchmarks_of(store, program).at(0);
  EXPECT_EQ(kept.sizes, sizes_);
  ASSERT_EQ(kept.by_size.size(), 1);
  EXPECT_EQ(kept.by_size[0].sizes.at("it's long"), 90);
  EXPECT_EQ(kept.by_size[0].peers.at(0).p50_ms, 9);
  EXPECT_EQ(kept.by_size[0].schedules, "digest");
}

TEST_F(VaryingRecords, RangesAndStateAreRemembered) {
  const RememberedSizes sizes{{}, {}, {{"n", {0, 8}}}, {{"x", {{1, 1}, {2, 9}}}}, {{"n", {2, 4}}}, {{"a.*", "b.*"}}};
  Store(path()).remember_sizes("/a.onnx", sizes);
  EXPECT_EQ(Store(path()).remembered_sizes("/a.onnx"), sizes);
}

}  // namespace
}  // namespace tilesmith::testing
