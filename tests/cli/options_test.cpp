// Options that contradict each other, sizes that are left open, and files of the wrong kind.
#include <gmock/gmock.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/duration.h"
#include "base/npy.h"
#include "cli/shell.h"
#include "support/models.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Options : public Shell {
 protected:
  // y = -x, for a symbolic batch.
  void SetUp() override {
    ModelBuilder model;
    model.output(model.node("Neg", {model.input("x", {-1, 2})}));
    write_file(path("m.onnx"), model.bytes());
    write_file(path("one.npy"), to_npy(floats({1, 2}, {1, 2})));
    write_file(path("two.npy"), to_npy(floats({2, 2}, {1, 2, 3, 4})));
  }
};

TEST_F(Options, OfTwoThatContradictOneCountsAndAWarningSaysWhich) {
  // The options, those that mean the same, and the warning.
  const std::vector<std::tuple<std::string, std::string, std::string>> cases{
      {"--dim batch=1 --dim batch=2", "--dim batch=2", "--dim batch=2 overrides --dim batch=1"},
      {"--shape x=1x2 --shape x=3x2", "--dim batch=3", "--shape x=3x2 overrides --shape x=1x2"},
      {"--dim batch=1 --shape x=3x2", "--dim batch=3", "--shape x=3x2 overrides --dim batch=1"},
      {"--shape x=3x2 --dim batch=1", "--dim batch=1", "--dim batch=1 overrides --shape x=3x2"},
      {"--input x=two.npy --dim batch=1", "--dim batch=2",
       "the 2x2 tensor that is given for 'x' overrides --dim batch=1"},
      {"--input x=two.npy --shape x=1x2", "--dim batch=2",
       "the 2x2 tensor that is given for 'x' overrides --shape x=1x2"},
      {"--input x=one.npy --input x=two.npy", "--dim batch=2", "--input x=two.npy overrides --input x=one.npy"},
      {"--const x=one.npy --const x=two.npy", "--const x=two.npy", "--const x=two.npy overrides --const x=one.npy"},
      {"--const x=one.npy --input x=two.npy", "--const x=one.npy", "--const overrides --input for 'x'"},
      {"--dim batch=1 --threads 2 --threads=1", "--dim batch=1 --threads 1", "--threads 1 overrides --threads 2"},
      {"--dim batch=2 --dim batch=2 --shape x=2x2 --input x=two.npy --db a --db a -q", "--dim batch=2", ""}};
  const auto keys = [](const std::string& printed) {
    const nlohmann::json result = nlohmann::json::parse(printed);
    std::vector<std::string> all;
    for (const nlohmann::json& task : result["tasks"]) all.push_back(task["key"]);
    return all;
  };
  const std::string tasks = "tilesmith tasks m.onnx --all --json -q ";
  for (const auto& [options, same, warning] : cases) {
    const Outcome outcome = run(tasks + options);
    ASSERT_EQ(outcome.status, 0) << options << outcome.err;
    EXPECT_EQ(outcome.err, warning.empty() ? "" : "tilesmith: warning: " + warning + "\n");
    EXPECT_EQ(keys(outcome.out), keys(output(tasks + same))) << options;
  }
  EXPECT_THAT(
      run("tilesmith --db a trials --db b --top 2 --all").err,
      AllOf(HasSubstr("--db b overrides --db a"), HasSubstr("--all overrides --top 2"), HasSubstr("b does not exist")));
}

TEST_F(Options, EachOpenSizeIsNamedOnceWithACommandThatWorks) {
  ModelBuilder model;
  const auto input = [&](const std::string& name, const std::vector<std::string>& symbols) {
    model.input(name, Shape(symbols.size(), -1));
    auto& shape = *model.proto()
                       .mutable_graph()
                       ->mutable_input()
                       ->rbegin()
                       ->mutable_type()
                       ->mutable_tensor_type()
                       ->mutable_shape();
    for (int d = 0; d < shape.dim_size(); ++d) shape.mutable_dim(d)->set_dim_param(symbols[d]);
    return name;
  };
  input("tokens", {"batch", "new"});
  input("mask", {"batch", "it's all"});
  for (int layer = 0; layer < 30; ++layer) {
    const std::string past = input("past." + std::to_string(layer), {"batch", "past"});
    model.output(model.node("Mul", {model.node("Concat", {past, "tokens"}, {{"axis", int64_t{1}}}), "mask"}));
  }
  model.output(model.node("Neg", {input("no name", {"batch", "?"})}));
  write_file(path("my model.onnx"), model.bytes());

  const Outcome outcome = run("tilesmith tasks 'my model.onnx' --all --json");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 8) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("'past' in the input 'past.0' (batch x past) and 29 more"));
  const std::string command = outcome.err.substr(outcome.err.rfind("\n  tilesmith tasks"));
  EXPECT_FALSE(nlohmann::json::parse(output(command))["tasks"].empty());
  EXPECT_THAT(run("tilesmith run m.onnx -o out").err, HasSubstr("--input NAME=FILE"));

  model.output(model.node("Unsqueeze", {"tokens", model.input("axes", {1}, DType::Int64)}));
  write_file(path("my model.onnx"), model.bytes());
  EXPECT_THAT(run("tilesmith tasks 'my model.onnx'").err,
              AllOf(HasSubstr("--const axes=FILE"), Not(HasSubstr("It opens"))));
}

TEST_F(Options, AFileOfAnotherKindIsCalledWhatItIs) {
  const std::string array = "[\n  {\"i\": 1},\n  {\"i\": 2}\n]\n";
  // The file's name and content, the command, and a part of the message.
  const std::vector<std::tuple<std::string, std::string, std::string, std::string>> cases{
      {"m.onnxtxt", "<\n   ir_version: 10,\n   opset_import: [\"\" : 21]\n>\ng (float x) => (float y) {}", "tasks",
       "ONNX model in a text format"},
      {"m.textproto", "# by hand\nir_version: 10\ngraph {\n}", "tasks", "ONNX model in a text format"},
      {"m.json", "{\n  \"ir_version\": \"10\",\n  \"graph\": {}\n}", "tasks", "ONNX model as JSON"},
      {"m.xml", "<?xml version=\"1.0\"?>\n<net name=\"m\">", "tasks", "it is XML"},
      {"a.json", array, "tasks", "it is a JSON array"},
      {"r.json", "{\"i\": [], \"r\": []}\n{\"i\": [], \"r\": []}\n", "tasks", "records import"},
      {"t.txt", "{\"format\": 1, \"tasks\": [\n]}", "tasks", "a name that ends in .json"},
      {"t.json", "{\"format\": 1, \"tasks\": [\n]}", "records import", "it is a task file"},
      {"a.json", array, "records import", "it is a JSON array"},
      {"a.json", "[{\"i\": 1}]", "records import", "it is a JSON array"},
      {"o.json", "{\n  \"i\": 1\n}", "records import", "spread over several lines"},
      {"r.gz", "\x1f\x8b\x08", "records import", "gzip"},
      {"r.jsonl", "\xff\xfe{", "records import", "UTF-16"},
      {"x.npz", "PK\x03\x04", "run m.onnx -o out --input", ".npz"}};
  for (const auto& [name, content, command, cause] : cases) {
    write_file(path(name), content);
    const Outcome outcome = run("tilesmith " + command + " " + name);
    EXPECT_EQ(outcome.status, 1) << name;
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(name), HasSubstr(cause)));
  }
  EXPECT_THAT(run("tilesmith tasks one.npy").err, HasSubstr("a NumPy tensor"));
}

TEST_F(Options, CheckAllowsMoreWhereActivationsAreHalves) {
  for (const auto& [type, share] : {std::pair(onnx::TensorProto::FLOAT, 0.001),
                                    {onnx::TensorProto::FLOAT16, 0.01},
                                    {onnx::TensorProto::BFLOAT16, 0.05}}) {
    ModelBuilder model;
    const std::string narrow = model.node("Cast", {model.input("x", {8})}, {{"to", int64_t{type}}});
    model.output(model.node("Sign", {model.node("Cast", {narrow}, {{"to", int64_t{1}}})}));
    write_file(path("halves.onnx"), model.bytes());
    EXPECT_DOUBLE_EQ(json("tilesmith check halves.onnx --threads 1 --atol 0")["against_untuned"][0]["allowed"], share);
  }
}

TEST_F(Options, CheckShowsWhatBFloat16Costs) {
  ModelBuilder model;
  model.output(model.node("MatMul", {model.input("x", {4, 64}), model.weights({64, 32})}));
  write_file(path("product.onnx"), model.bytes());
  const std::string check = "tilesmith check product.onnx --threads 1 --precision bfloat16";
  const nlohmann::json report = json(check);
  EXPECT_EQ(report["precision"], "bfloat16");
  EXPECT_GT(report["against_untuned"][0]["error"], 1e-3);
  EXPECT_THAT(run(check + " --rtol 1e-4").err, HasSubstr("the bfloat16 and float32 builds first diverge"));

  const std::string tasks = "tilesmith tasks --precision bfloat16 ";
  EXPECT_THAT(run(tasks + "product.onnx --target znver3").err, HasSubstr("znver3 has no bfloat16 instructions"));
  EXPECT_THAT(run(tasks + "product.onnx --target znver4").err, Not(HasSubstr("bfloat16")));
  EXPECT_THAT(run(tasks + "'matmul(8,8,8)'").err, HasSubstr("applies only to ONNX models"));
  EXPECT_EQ(run("tilesmith tasks product.onnx --precision float16").status, 2);
}

TEST(Durations, AreReadAsPeopleTypeThem) {
  const std::pair<const char*, double> good[] = {{"90", 90},       {"0", 0},        {"500ms", 0.5},    {"1h30m", 5400},
                                                 {" 2 Min ", 120}, {"1,5 h", 5400}, {"1 minute 5", 65}};
  for (const auto& [text, seconds] : good) EXPECT_EQ(parse_seconds(text), seconds) << text;
  for (const char* text : {"", "soon", "-5s", "3 days", "1e3", "nan", "1,000", "1:30", "99999h"}) {
    EXPECT_EQ(parse_seconds(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace tilesmith::testing
