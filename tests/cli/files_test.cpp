// Every file that a command writes appears whole or not at all.
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/npy.h"
#include "base/shell_word.h"
#include "cli/shell.h"
#include "support/models.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;

class Files : public Shell {
 protected:
  // The default store gets enough trials that their export takes several writes.
  void fill_store() const {
    std::string log;
    for (int trial = 0; trial < 300; ++trial) {
      log += fmt::format(R"({{"i": [["[\"f\", {0}]", "llvm"], [[], []]], "r": [[0.5], 0, 1, {0}], "v": "v0.6"}})"
                         "\n",
                         trial);
    }
    write_file(path("log.json"), log);
    output("tilesmith records import log.json; tilesmith records export >all");
  }

  // Fails the first of the command's calls that write, flush, link or rename a file in out/, then the second, and so
  // on. After each, whether the command lived to see the failure or was killed by it, out/ has only whole files.
  void fail_each_write(const std::string& command, const std::vector<std::string>& ways = {"error", "kill"}) const {
    output("rm -rf new; mkdir -p out; cp -a out old; " + command + "; mv out new");
    for (const std::string& way : ways) {
      int call = 1;
      for (;; ++call) {
        const Outcome outcome = run(
            fmt::format("rm -rf out struck; cp -a old out; export ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0\n"
                        "FAULT_FOLDER=$PWD/out FAULT_CALL={} FAULT_WAY={} FAULT_MARK=$PWD/struck LD_PRELOAD={} {}",
                        call, way, shell_word((program_folder() / "libfailing_writes.so").string()), command));
        if (!exists(path("struck"))) break;
        SCOPED_TRACE(fmt::format("{}: {} at call {}", command, way, call));
        EXPECT_NE(outcome.status, 0);
        if (way == "error") {
          EXPECT_THAT(outcome.err, HasSubstr("No space left on device"));
          EXPECT_EQ(output("find out -name '.tilesmith*'"), "");
        }
        output(R"(for file in $(ls old; ls out); do cmp -s {out,old}/$file || cmp {out,new}/$file; done)");
      }
      EXPECT_GT(call, 2) << command;
      output("diff -r out new");
    }
    output("rm -r old out");
  }
};

TEST_F(Files, RecordsAndTaskFilesSurviveEachFailedWrite) {
  fill_store();
  for (const char* command : {"records export -o", "records distill -o", "tasks 'matmul(2,2,2)' --save"}) {
    output("mkdir out; echo precious >out/file.json");
    fail_each_write(fmt::format("tilesmith {} out/file.json", command));
  }
  fail_each_write("tilesmith records distill -o out/first.jsonl");
}

TEST_F(Files, RunsAndExportsSurviveEachFailedWrite) {
  ModelBuilder model;
  model.output(model.node("Neg", {model.input("x", {1})}));
  model.output(model.node("Expand", {"x", model.constant(integers({300'000}))}));
  write_file(path("m.onnx"), model.bytes());
  write_file(path("x.npy"), to_npy(floats({1}, {1})));
  const std::string running = "tilesmith run m.onnx --input x.npy -o out";
  output("mkdir out; echo old | tee out/output_{0,1}.npy");
  EXPECT_THAT(run("ulimit -f 1000; " + running).err, HasSubstr("output_1.npy: File too large"));
  EXPECT_EQ(text_of("out/output_0.npy"), "old\n") << "outputs of two runs are not mixed";
  fail_each_write(running);

  output("tilesmith export 'matmul(2,2,3)' --name net -o out");
  fail_each_write("tilesmith export 'matmul(2,2,2)' --name net -o out", {"error"});
}

TEST_F(Files, AMistypedStoreOrFilterEmptiesNoFileAndMakesNoStore) {
  fill_store();
  output("echo precious >kept; touch empty.db");
  for (const char* command : {"export --db typo/a.db", "distill --db typo/a.db", "export --db typo/a.db -o kept",
                              "distill --db typo/a.db -o kept", "distill --db empty.db -o kept",
                              "merge typo/a.db --db typo/b.db", "export --run 99 -o kept"}) {
    const Outcome outcome = run(fmt::format("tilesmith records {}", command));
    EXPECT_EQ(outcome.status, 1) << command;
    EXPECT_THAT(outcome.err, HasSubstr("no such")) << command;
  }
  output(
      "tilesmith export 'matmul(2,2,2)' -o out --db typo/a.db; tilesmith bench 'matmul(2,2,2)' --time 1ms --db "
      "typo/a.db");
  EXPECT_EQ(text_of("kept"), "precious\n");
  EXPECT_FALSE(exists(path("typo")));
}

TEST_F(Files, LinksPipesStreamsAndPermissionsBehaveAsWithAnyProgram) {
  fill_store();
  output(R"sh(set -x; save() { tilesmith records export -o "$1"; }
    mkdir deep; echo old >deep/real; chmod 640 deep/real; ln -s real deep/link; ln -s deep/link link
    save link; test -L link; test -L deep/link; cmp deep/real all; test $(stat -c %a deep/real) = 640
    ln -s later deep/dangling; (umask 027; save deep/dangling); cmp deep/later all; test $(stat -c %a deep/later) = 640
    mkfifo pipe; cat pipe >piped & save pipe; wait; test -p pipe; cmp piped all
    save /dev/stdout | cmp - all
    { echo before; save /dev/stdout; echo after; } >framed; { echo before; cat all; echo after; } | cmp - framed
    save /dev/null; test -c /dev/null)sh");
  EXPECT_THAT(run("tilesmith records export -o deep").err, HasSubstr("deep: Is a directory"));
  EXPECT_THAT(run("tilesmith records export -o /dev/full").err, HasSubstr("/dev/full: No space left"));
}

TEST_F(Files, AFailedWriteOfTheResultIsAnError) {
  fill_store();
  for (const std::string command :
       {"records export", "records distill", "workloads", "tasks 'matmul(2,2,2)' --json", "--help"}) {
    const Outcome full = run("tilesmith " + command + " >/dev/full");
    EXPECT_EQ(full.status, 1) << command;
    EXPECT_THAT(full.err, HasSubstr("No space left on device")) << command;
    EXPECT_EQ(run("tilesmith " + command + " >&-").status, 1) << command;
  }
}

}  // namespace
}  // namespace tilesmith::testing
