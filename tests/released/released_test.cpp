// The two promises: what a release stored still opens, and what was written against it still works. Each release has a
// folder here, which make_release.py filled with that release's own programs.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <map>
#include <set>
#include <span>
#include <sstream>

#include "base/npy.h"
#include "cli/shell.h"
#include "support/environment.h"

namespace tilesmith::testing {
namespace {

using nlohmann::json;

const std::string kPlatform = " --target x86-64-v3 --threads 1";
const std::string kModel = "net.onnx --db records.db" + kPlatform;

std::vector<json> lines_of(const std::string& text) {
  std::istringstream stream(text);
  std::vector<json> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(json::parse(line));
  return lines;
}

// Every field of `old` is in `now`. With `values` it is equal, and otherwise of the same type.
void expect_within(const json& old, const json& now, bool values, const std::string& place) {
  static const std::set<std::string> kFreeForm{"steps", "decisions", "facts"};
  if (old.is_object() && now.is_object()) {
    for (const auto& [name, field] : old.items()) {
      ASSERT_TRUE(now.contains(name)) << place << " has lost " << name;
      if (values || !kFreeForm.contains(name)) expect_within(field, now[name], values, place + "." + name);
    }
  } else if (old.is_array() && now.is_array()) {
    ASSERT_TRUE(values ? now.size() == old.size() : now.size() >= old.size()) << place;
    for (size_t i = 0; i < old.size(); ++i) expect_within(old[i], now[i], values, place);
  } else if (values) {
    EXPECT_EQ(old, now) << place;
  } else if (!old.is_null()) {
    EXPECT_STREQ(old.type_name(), now.type_name()) << place;
  }
}

class Released : public Shell, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
#ifndef __x86_64__
    GTEST_SKIP() << "the host is not x86-64";
#endif
    std::filesystem::copy(source_folder() / "tests/released" / GetParam(), path(""));
    for (const nlohmann::json& trial : lines_of(text_of("records.jsonl"))) {
      const std::string name = trial["name"];
      if (trial.value("pinned", false) || (trial["best"] && !chosen_.contains(name))) chosen_[name] = trial;
      if (trial["best"]) best_[name] = trial;
    }
  }

  std::vector<nlohmann::json> trials(const std::string& store = "records.db") const {
    return lines_of(output("tilesmith records export --db " + store));
  }

  void expect_the_released_choices(const std::string& store) const {
    const nlohmann::json report = json("tilesmith export net.onnx -o out --strict --db " + store + kPlatform);
    ASSERT_EQ(report["tasks"].size(), chosen_.size());
    for (const nlohmann::json& task : report["tasks"]) {
      const nlohmann::json& trial = chosen_.at(task["name"]);
      EXPECT_EQ(task["trial"], trial["id"]) << task;
      EXPECT_EQ(task["schedule"], trial.value("pinned", false) ? "pinned" : "tuned") << task;
      EXPECT_EQ(task["searched"], true) << task;
    }
    const auto manifest = nlohmann::json::parse(text_of("out/manifest.json"));
    for (const nlohmann::json& task : manifest["tasks"]) EXPECT_EQ(task["schedule"], "tuned");
  }

  std::map<std::string, nlohmann::json> chosen_;  // by the task's name
  std::map<std::string, nlohmann::json> best_;
};

TEST_P(Released, ItsStoreAndItsRecordFileOpenWhole) {
  const nlohmann::json stored = lines_of(text_of("records.jsonl"));
  const std::string untouched = text_of("records.db");
  expect_within(stored, trials(), true, "the store");
  EXPECT_TRUE(text_of("records.db") == untouched);
  EXPECT_EQ(json("tilesmith records import records.jsonl --db records.db")["duplicates"], stored.size());
  expect_within(stored, trials(), true, "the store, once written");
  EXPECT_EQ(json("tilesmith records import records.jsonl --db new.db")["added"], stored.size());
  expect_within(stored, trials("new.db"), true, "the record file");
}

TEST_P(Released, ItsTaskFileOpensWithTheSameKeys) {
  std::set<std::string> stored;
  std::set<std::string> opened;
  for (const auto& [name, trial] : best_) stored.insert(trial["task"].get<std::string>());
  const nlohmann::json listing = json("tilesmith tasks tasks.json --all");
  for (const nlohmann::json& task : listing["tasks"]) opened.insert(task["key"].get<std::string>());
  EXPECT_EQ(opened, stored);
}

TEST_P(Released, ItsBestAndPinnedSchedulesStillApply) {
  expect_the_released_choices("records.db");
  output("tilesmith records import records.jsonl --db new.db");
  expect_the_released_choices("new.db");
}

TEST_P(Released, TheNextTuneTimesThemFirstAndKeepsThePins) {
  const size_t before = trials().size();
  std::multiset<std::pair<std::string, std::string>> wanted;  // the task's name, and the choices
  for (const auto& [name, trial] : chosen_) {
    wanted.emplace(name, trial["choices"].dump());
    if (!trial["best"]) wanted.emplace(name, best_.at(name)["choices"].dump());
  }
  output(fmt::format("tilesmith tune {} --no-confirm --trials {}", kModel, wanted.size()));

  std::multiset<std::pair<std::string, std::string>> timed;
  const std::vector<nlohmann::json> all = trials();
  for (const nlohmann::json& trial : std::span(all).subspan(before)) {
    const nlohmann::json& old = chosen_.at(trial["name"]);
    EXPECT_EQ(trial["status"], "ok") << trial;
    EXPECT_EQ(trial.value("pinned", false), old.value("pinned", false) && trial["choices"] == old["choices"]) << trial;
    if (trial.value("pinned", false) && trial["task"] == old["task"]) EXPECT_EQ(trial["steps"], old["steps"]);
    timed.emplace(trial["name"], trial["choices"].dump());
  }
  EXPECT_EQ(timed, wanted);
}

TEST_P(Released, ItsCommandsStillGiveAllTheirFields) {
  for (const nlohmann::json& entry : nlohmann::json::parse(text_of("fields.json"))) {
    expect_within(entry[1], nlohmann::json::parse(output(entry[0])), false, entry[0]);
  }
}

TEST_P(Released, ItsCCallerWorksWithTheOldHeaderAndTheNew) {
  const TensorData expected = parse_npy(read_file(path("y.npy")));
  output("tilesmith export " + kModel + " -o out; mkdir old; mv net.h.in old/net.h; mv caller.c.in caller.c");
  for (const std::string headers : {"old", "out"}) {
    std::istringstream printed(output("cc -std=c11 -Wall -Werror caller.c -I" + headers +
                                      " -Lout -lnet -o caller; LD_LIBRARY_PATH=out ./caller out/net.weights"));
    for (const float value : expected.values<float>()) {
      float computed = 0;
      ASSERT_TRUE(printed >> computed);
      EXPECT_NEAR(computed, value, 1e-4) << headers;
    }
  }
}

TEST_P(Released, ItsCppSourceStillCompiles) {
  output("c++ -std=c++20 -fsyntax-only -Werror=narrowing -I '" TILESMITH_INCLUDE_FOLDER "' -x c++ user.cpp.in");
}

INSTANTIATE_TEST_SUITE_P(Each, Released, ::testing::Values("0.1"));

}  // namespace
}  // namespace tilesmith::testing
