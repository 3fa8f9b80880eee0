// The real programs, from a model to an export.
#include <gmock/gmock.h>

#include <set>
#include <sstream>

#include "base/npy.h"
#include "cli/shell.h"
#include "support/environment.h"
#include "support/models.h"

namespace tilesmith::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Commands : public Shell {
 protected:
  // y = relu(x W) for a symbolic batch, and z = -x.
  void SetUp() override {
    ModelBuilder model;
    model.input("in:0", {-1, 2});
    model.output(
        model.node("Relu", {model.node("MatMul", {"in:0", model.constant(floats({2, 2}, {1, -1, 10, -10}))})}));
    model.node("Neg", {"in:0"}, {"z\x1B[31m"}, {});
    model.output("z\x1B[31m");
    write_file(path("my model.onnx"), model.bytes());
    write_file(path("x=1.npy"), to_npy(floats({3, 2}, {1, 2, 3, 4, -5, -6})));
  }

  std::vector<nlohmann::json> records(const std::string& options = "") const {
    std::istringstream lines(output("tilesmith records export " + options));
    std::vector<nlohmann::json> trials;
    for (std::string line; std::getline(lines, line);) trials.push_back(nlohmann::json::parse(line));
    return trials;
  }
  TensorData tensor(const std::string& name) const { return parse_npy(read_file(path(name))); }
};

TEST_F(Commands, TasksHidesSimpleOnesAndSavesThemAll) {
  const nlohmann::json tasks = json("tilesmith tasks 'my model.onnx' --dim batch=4 --save t.json")["tasks"];
  ASSERT_EQ(tasks.size(), 1);
  EXPECT_EQ(tasks[0]["ops"], nlohmann::json({"MatMul", "Relu"}));
  EXPECT_EQ(tasks[0]["weight"], 1);
  EXPECT_GE(tasks[0]["flops"], 2 * 4 * 2 * 2);

  const nlohmann::json both = json("tilesmith tasks 'my model.onnx' t.json --shape in:0=4x2 --all")["tasks"];
  ASSERT_EQ(both.size(), 2);
  EXPECT_EQ(both[0]["key"], tasks[0]["key"]);
  EXPECT_EQ(both[0]["weight"], 2);
  EXPECT_FALSE(exists(path("data")));
}

TEST_F(Commands, RunNamesTheNodeOfABadIndexAndStillWritesItsOutputs) {
  ModelBuilder model;
  model.node("Gather", {model.constant(floats({3}, {10, 20, 30})), model.input("ids", {2}, DType::Int64)}, {"row"}, {});
  model.output("row");
  write_file(path("lookup.onnx"), model.bytes());
  write_file(path("ids.npy"), to_npy(integers({1, 7})));
  const Outcome outcome = run("tilesmith run lookup.onnx --input ids=ids.npy -o out");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("Gather"), HasSubstr("is given 7")));
  EXPECT_EQ(tensor("out/output_0.npy"), floats({2}, {20, 30}));
}

TEST_F(Commands, ARealInputGivesSizesAndIsSavedWithTheTasksThatReadIt) {
  const nlohmann::json tasks =
      json("tilesmith tasks 'my model.onnx' 'norm(1,2,2)' --input in:0=x=1.npy --save t.json")["tasks"];
  EXPECT_EQ(tasks[0]["key"], json("tilesmith tasks 'my model.onnx' --dim batch=3")["tasks"][0]["key"]);
  EXPECT_THAT(text_of("t.json"), HasSubstr(R"("values":[1.0,2.0,3.0,4.0,-5.0,-6.0])"));
}

TEST_F(Commands, RunTakesSizesFromItsInputs) {
  const std::string printed = output("tilesmith run 'my model.onnx' --input in:0=x=1.npy -o new/out");
  EXPECT_EQ(tensor("new/out/output_0.npy"), floats({3, 2}, {21, 0, 43, 0, 0, 65}));
  EXPECT_EQ(tensor("new/out/output_1.npy"), floats({3, 2}, {-1, -2, -3, -4, 5, 6}));
  EXPECT_THAT(printed, AllOf(HasSubstr("z?[31m"), Not(HasSubstr("\x1B"))));

  EXPECT_EQ(json("tilesmith check 'my model.onnx' --input x=1.npy --data new/out")["against_expected"].size(), 2);
  const Outcome wrong = run("tilesmith check 'my model.onnx' --input x=1.npy --expect new/out/output_1.npy");
  EXPECT_EQ(wrong.status, 1);
  EXPECT_THAT(wrong.err, HasSubstr("is not as expected: 6 of 6 elements differ"));
}

TEST_F(Commands, TuningContinuesAndItsTrialsAreShownComparedAndExported) {
  const std::string tune = "tilesmith tune 'matmul(40,48,56)' --threads 1 --no-confirm --seed 3 --trials ";
  const nlohmann::json first = json(tune + "6");
  EXPECT_EQ(first["trials"], 6);
  EXPECT_GT(first["seconds"], 0);
  EXPECT_LE(first["tasks"][0]["best_ms"], first["tasks"][0]["default_ms"]);
  EXPECT_EQ(first["estimated_ms"], first["tasks"][0]["best_ms"]);
  const nlohmann::json second = json(tune + "4 --search random --policy round-robin");
  EXPECT_EQ(second["trials"], 4);
  EXPECT_EQ(second["tasks"][0]["trials"], 10);

  std::set<nlohmann::json> schedules;
  for (const nlohmann::json& trial : records()) {
    EXPECT_EQ(trial["status"], "ok");
    EXPECT_EQ(trial["task"], first["tasks"][0]["key"]);
    schedules.insert(trial["steps"]);
  }
  EXPECT_EQ(schedules.size(), 10);
  EXPECT_EQ(json("tilesmith trials --all")["trials"].size(), 10);

  EXPECT_THAT(output("tilesmith show 2"),
              AllOf(HasSubstr("Trial 2: matmul(40,48,56)"), HasSubstr("tile C"), HasSubstr("for ")));
  EXPECT_THAT(output("tilesmith show 2 --view llvm"), AllOf(HasSubstr("define "), Not(HasSubstr("Trial"))));
  EXPECT_THAT(output("tilesmith compare default 2"), AllOf(HasSubstr("Decisions"), HasSubstr("+++ trial 2")));
  EXPECT_THAT(output("tilesmith compare 2 2"), HasSubstr("Both sides are trial 2"));
  const nlohmann::json against_best = json("tilesmith compare best rival");
  EXPECT_EQ(against_best["first"]["id"], second["tasks"][0]["best_trial"]);
  EXPECT_NE(against_best["second"]["id"], against_best["first"]["id"]);
  EXPECT_NE(json("tilesmith compare default rival")["second"]["id"], 1);
  EXPECT_EQ(json("tilesmith compare 2 2")["verdict"], "no_clear_difference");
  EXPECT_FALSE(json("tilesmith compare 1 2 --retime")["second_ms"].empty());

  const std::string exporting = "tilesmith export 'matmul(40,48,56)' -o out --name mm --strict --threads ";
  EXPECT_EQ(json("tilesmith pin 3 >/dev/null; " + exporting + "1")["tasks"][0]["trial"], 3);
  EXPECT_EQ(nlohmann::json::parse(text_of("out/manifest.json"))["library"], "libmm.so");
  EXPECT_EQ(json("tilesmith unpin 3")["trial"], second["tasks"][0]["best_trial"]);
  const Outcome missed = run(exporting + "3");
  EXPECT_EQ(missed.status, 1);
  EXPECT_THAT(missed.err, HasSubstr("1 thread"));

  const nlohmann::json bench = json("tilesmith bench 'matmul(40,48,56)' --threads 1 --time 50ms");
  for (const char* field : {"default_ms", "tuned_ms", "estimated_ms"}) EXPECT_GT(bench[field], 0) << field;
  EXPECT_EQ(bench["kernels"].size(), 1);
}

TEST_F(Commands, RecordsMoveBetweenStoresOnce) {
  output(
      "tilesmith tune 'norm(2,8,8)' 'softmax(4,8)' --trials 4 --no-confirm --db a.db --runner tilesmith-runner\n"
      "tilesmith --db a.db records export -o a.jsonl");
  EXPECT_EQ(json("(cat a.jsonl; echo rubbish) | tilesmith records import -")["bad_lines"][0]["line"], 5);
  EXPECT_EQ(json("tilesmith records import a.jsonl")["duplicates"], 4);
  EXPECT_EQ(json("tilesmith records merge a.db")["added"], 0);
  EXPECT_EQ(records().size(), 4);
  EXPECT_EQ(records("--model 'norm(2,8,8)'").size() + records("--task softmax").size(), 4);
  EXPECT_THAT(output("tilesmith records distill"), AllOf(HasSubstr("norm(2,8,8)"), HasSubstr("softmax(4,8)")));
  EXPECT_EQ(run("tilesmith records export --db a.db -o ./a.db").status, 2);
  EXPECT_EQ(run("tilesmith records export >/dev/full").status, 1);
}

TEST_F(Commands, SlurmTasksStartWithTheUsersOptions) {
  write_file(path("srun"), "#!/bin/bash\nprintf '<%s>' \"$@\" >>calls\necho >>calls\nexec tilesmith-runner\n");
  const nlohmann::json runners =
      json(R"(chmod +x srun; PATH=$PWD:$PATH tilesmith probe --slurm 2 --srun="-p 'two words'")")["runners"];
  ASSERT_EQ(runners.size(), 2);
  EXPECT_GT(runners[1]["ceilings"]["gflops"], 0);
  EXPECT_THAT(text_of("calls"), AllOf(HasSubstr("<-p><two words>"), HasSubstr("tilesmith-runner>")));
}

TEST_F(Commands, TheCompileCacheIsAnOptionOfTheCall) {
  const std::string exporting = "tilesmith export 'matmul(8,8,8)' -o out";
  EXPECT_EQ(json(exporting + " --no-cache")["cached_kernels"], 0);
  EXPECT_EQ(json(exporting)["cached_kernels"], 0);
  EXPECT_EQ(json(exporting)["cached_kernels"], 1);
  EXPECT_EQ(json(exporting + " --no-cache")["cached_kernels"], 0);
}

// Waits until the store has a trial.
constexpr const char* kUntilTuning =
    R"(until [[ -n $(tilesmith records export 2>/dev/null) ]]; do kill -0 $tuner; sleep 0.1; done)";

TEST_F(Commands, CtrlCEndsTuningWithItsResultAndAPipeGetsPlainLines) {
  const Outcome outcome = run(
      fmt::format("tilesmith tune 'matmul(96,96,96)' --time 1h --json & tuner=$!\n{}\nkill -INT $tuner; wait $tuner",
                  kUntilTuning));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json result = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(result["ended"], "stopped");
  EXPECT_EQ(result["trials"], records().size());
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("timing the default schedules"), Not(HasSubstr("\x1B")), Not(HasSubstr("\r"))));
}

TEST_F(Commands, AKilledTunerLosesNothingAndTheNextContinues) {
  run(fmt::format("tilesmith tune 'matmul(96,96,96)' --time 1h & tuner=$!\n{}\nkill -KILL $tuner; wait $tuner",
                  kUntilTuning));
  const size_t kept = records().size();
  EXPECT_GT(kept, 0);
  EXPECT_EQ(json("tilesmith tune 'matmul(96,96,96)' --trials 2 --no-confirm")["tasks"][0]["trials"], kept + 2);
}

TEST_F(Commands, ATerminalGetsABarAndALiveTable) {
  EXPECT_THAT(
      output(R"sh(script -qec "tilesmith tune 'matmul(32,32,32)' --trials 3 --no-confirm" /dev/null)sh"),
      AllOf(HasSubstr("....]   0%"), HasSubstr("matmul(32,32,32)"), HasSubstr("\x1B[J"), HasSubstr("3 trials in")));
}

TEST_F(Commands, EachKindOfFaultHasItsStatusAndNamesItsCause) {
  ModelBuilder model;
  model.output(model.node("MaxRoiPool", {model.node("MatMul", {model.input("x", {2, 2}), "x"})}));
  model.output(model.node("Strange", {"x"}));
  write_file(path("odd.onnx"), model.bytes());
  write_file(path("page.onnx"), "<!DOCTYPE html><html></html>");
  write_file(path("bad.workload"), "input X[2]\nY[i] = Z[i]\n");
  const std::vector<std::tuple<std::string, int, std::string>> cases{
      {"", 2, "the commands are inspect, tasks, tune"},
      {"tnue m.onnx", 2, "'tnue' is not a command"},
      {"records", 2, "the commands are export, import"},
      {"tune", 2, "MODEL is required"},
      {"tune m.onnx --bogus", 2, "'--bogus' is not expected"},
      {"tune m.onnx --time", 2, "--time needs a value"},
      {"tune matmul", 2, "matmul needs its arguments"},
      {"tune .", 1, "is a folder"},
      {"tune m.onnx --time soon", 2, "'soon' is not a time"},
      {"tune m.onnx --time -5s", 2, "--time"},
      {"tune m.onnx --trials 1.5", 2, "not a whole number"},
      {"tune m.onnx --threads 0", 2, "from 1 to 1024"},
      {"tune m.onnx --srun=-pfast", 2, "--slurm"},
      {"tune 'matmul(2,2,2)' --only conv", 2, "no task has such a key or name"},
      {"tune 'matmul(2,2,2)' --runner 'echo no such board >&2; exit 9'", 1, "no such board"},
      {"tasks 'matmul(2,2)'", 2, "k is missing"},
      {"tasks 'matmul(2,2,2)' --target z80", 2, "z80"},
      {"tasks 'my model.onnx' --shape in:0=4by2", 2, "--shape input=1x3x224x224"},
      {"export 'matmul(2,2,2)'", 2, "--output is required"},
      {"show best", 2, "not a trial's number"},
      {"show 1 --view c", 2, "steps|loops|llvm|asm"},
      {"show 7", 1, "has no trial 7"},
      {"tasks missing.onnx", 1, "missing.onnx"},
      {"tasks page.onnx", 1, "HTML"},
      {"tasks bad.workload", 1, "bad.workload:2:8: Z is not defined"},
      {"tasks 'matmul(2,2,2)' --db page.onnx", 1, "page.onnx: not a Tilesmith store"},
      {"run 'my model.onnx' --input in:0=page.onnx -o out", 1, "page.onnx: this is not a .npy file"},
      {"tasks odd.onnx", 3, "MaxRoiPool"},
      {"export odd.onnx -o out", 3, "Strange"}};
  for (const auto& [words, status, cause] : cases) {
    const Outcome outcome = run("tilesmith " + words);
    EXPECT_EQ(outcome.status, status) << words;
    EXPECT_THAT(outcome.err, HasSubstr(cause)) << words;
    EXPECT_EQ(outcome.out, "") << words;
  }
  EXPECT_EQ(json("tilesmith tasks odd.onnx --partial")["tasks"].size(), 1);
}

TEST_F(Commands, BashCompletesCommandsOptionsAndChoices) {
  const auto completed = [&](const std::string& words) {
    return output(fmt::format(R"(source "$SOURCE/packaging/completion.bash"; COMP_WORDS=(tilesmith {})
      COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); set +e; _tilesmith tilesmith "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
      echo -n "${{COMPREPLY[*]}}")",
                              words));
  };
  EXPECT_EQ(completed("t"), "tasks tune timeline trials");
  EXPECT_EQ(completed("records d"), "distill");
  EXPECT_EQ(completed("export m.onnx --s"), "--strict --shape --state --start-at --stop-at --slurm --srun");
  EXPECT_EQ(completed("show 1 --view l"), "loops llvm");
}

TEST_F(Commands, TvmLogsAreImportedShownAndCompared) {
  const auto data = test_data_folder();
  if (!data) GTEST_SKIP() << "TILESMITH_TEST_DATA is not set";
  std::filesystem::create_directory_symlink(*data / "tvm-logs", path("logs"));
  EXPECT_GT(json(R"sh(tilesmith records import logs/ansor_resnet50_nhwc_llvm_v0.5.json)sh")["added"], 1);
  EXPECT_THAT(output("tilesmith show 1"), HasSubstr("split"));
  EXPECT_THAT(output("tilesmith compare 1 2"), HasSubstr("+++ trial 2"));
  EXPECT_EQ(run("tilesmith show 1 --view asm").status, 1);
}

}  // namespace
}  // namespace tilesmith::testing
