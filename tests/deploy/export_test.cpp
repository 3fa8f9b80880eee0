// The exported folder, used as its users use it: from C, CMake and Python.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <map>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/files.h"
#include "deploy/export_fixture.h"
#include "deploy/loaded_model.h"
#include "deploy/networks.h"

namespace tilesmith::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST_F(Export, TwoRunInOneProgramFromTwoThreads) {
  const Program first = small_network(), second = small_network("image", 0.1F);
  const std::vector<TensorData> inputs = random_inputs(first, 1);
  write_file(path("input"), inputs[0].bytes());
  for (const auto& [name, program] : {std::pair("first", &first), std::pair("second", &second)}) {
    EXPECT_TRUE(export_untuned(*program, path(name), name).checked);
  }
  for (const char* libraries :
       {"first/libfirst.a second/libsecond.a", "-Lfirst -Lsecond -lfirst -lsecond -Wl,-rpath,$PWD/first:$PWD/second"}) {
    compile("two_models.c.in", libraries);
    shell("rm -f *.output && ./program");
    for (const auto& [file, program] : {std::pair("first.output", &first), std::pair("second.output", &second)}) {
      const TensorData scores(DType::Float32, {1, 10}, read_file(path(file)));
      EXPECT_EQ(mismatch(scores, evaluate_program(*program, inputs)[0], 1e-3), "") << libraries;
    }
  }
}

TEST_F(Export, NeedsOnlyTheCLibrariesAndShowsOnlyItsPrefix) {
  export_untuned(small_network(), path("net"), "net");
  EXPECT_EQ(shell("readelf -d net/libnet.so | awk '/NEEDED/ {print $NF}' | sort"), "[libc.so.6]\n[libm.so.6]\n");
  for (const char* library : {"-D net/libnet.so", "-g net/libnet.a"}) {
    EXPECT_EQ(shell(fmt::format("nm --defined-only {} | awk 'NF == 3 {{print $3}}' | cut -d_ -f1 | sort -u", library)),
              "net\n");
  }
}

TEST_F(Export, RunAllocatesNothingAndCreateRefusesWhatIsNotItsOwn) {
  export_untuned(scaling({1, 2, 3, 4}), path("scale"), "scale");
  export_untuned(scaling({1, 2, 3, 5}), path("other"), "scale");
  compile("statuses.c.in", "scale/libscale.a -Wl,--wrap=calloc,--wrap=aligned_alloc,--wrap=mmap");
  EXPECT_EQ(shell("./program scale/scale.weights"), "2 4 6 8, with 0 allocations\n");
  shell(
      "head -c 70 scale/scale.weights >short; (head -c 64 short; tail -c +65 other/scale.weights) >changed; : >empty");
  for (const auto& [file, message] : std::map<std::string, std::string>{{"other/scale.weights", "not this library's"},
                                                                        {"scale/scale.h", "not this library's"},
                                                                        {"empty", "not this library's"},
                                                                        {"short", "damaged"},
                                                                        {"changed", "damaged"},
                                                                        {"scale", "cannot be read"},
                                                                        {"missing", "cannot be read"}}) {
    EXPECT_THAT(shell("./program " + file), HasSubstr(message)) << file;
  }
}

TEST_F(Export, OneForAnotherCpuSaysThatItWasNeverTimedAndRefusesThisOne) {
  if (host_target().isa == Isa::Neon) GTEST_SKIP() << "the host is not x86-64";
  const ExportSummary arm = export_untuned(small_network(), path("arm"), "", {parse_target("neoverse-n1")});
  EXPECT_FALSE(arm.checked);
  EXPECT_THAT(arm.notice, HasSubstr("never timed or checked on its target, aarch64-linux-gnu:neoverse-n1"));
  EXPECT_EQ(manifest("arm")["notice"], arm.notice);
  EXPECT_THAT(text_of("arm/small.h"), HasSubstr(arm.notice));
  EXPECT_THAT(shell("readelf -h arm/libsmall.so"), HasSubstr("AArch64"));

  export_untuned(small_network(), path("wide"), "", {parse_target("x86-64-v4")});
  EXPECT_THAT(shell("objdump -d wide/libsmall.so | grep -m1 'vfmadd.*zmm'"), HasSubstr("zmm"));
  if (!fs::exists("/usr/bin/qemu-x86_64")) GTEST_SKIP() << "qemu-user is not installed; see .ci/packages.txt";
  shell("cd wide && cc example.c libsmall.a -lm -o example");
  for (const std::string cpu : {"Haswell", "Nehalem"}) {
    EXPECT_THAT(shell("cd wide && ! qemu-x86_64 -cpu " + cpu + " ./example"), HasSubstr("lacks instructions"));
  }
}

TEST_F(Export, TheArmExampleRunsUnderAnEmulator) {
  if (!fs::exists("/usr/bin/qemu-aarch64") || !fs::exists("/usr/bin/aarch64-linux-gnu-gcc")) {
    GTEST_SKIP() << "qemu-user or the Arm cross compiler is not installed; see .ci/packages.txt";
  }
  export_untuned(scaling({1, 2, 3, 4}), path("scale"), "scale", {parse_target("cortex-a76")});
  EXPECT_THAT(
      shell("cd scale && aarch64-linux-gnu-gcc -static example.c libscale.a -lm -o example && qemu-aarch64 ./example"),
      HasSubstr("scale ran in"));
}

// It would end a comment, a string and a line, and form a trigraph and a template's field.
const std::string kOddName = "a*/ \"b\"\\\n?\?/ @name@ %s \xc3\xa9";

TEST_F(Export, TheExampleBuildsAfterAMoveAndNamesStayText) {
  const Program program = small_network(kOddName);
  const std::vector<ShippedSchedule> schedules(program.tasks.size(), {{}, ShippedSchedule::Source::Tuned});
  export_program(program, schedules, path("first place"), "net", {host_target()});
  EXPECT_THAT(
      shell("mv 'first place' 'new #1 place' && cmake -G Ninja -S 'new #1 place' -B build "
            "-DCMAKE_C_FLAGS='-std=c99 -Wall -Wextra -pedantic -Werror' && cmake --build build && build/example"),
      HasSubstr("scores starts with 0."));
  shell("c++ -fsyntax-only -x c++ 'new #1 place/net.h'");
  const nlohmann::json json = manifest("new #1 place");
  EXPECT_EQ(json["inputs"],
            nlohmann::json::array({{{"name", kOddName}, {"dtype", "float32"}, {"shape", {1, 3, 9, 7}}}}));
  EXPECT_EQ(json["tasks"][0]["schedule"], "tuned");
  EXPECT_EQ(json["notice"], "");
  for (const char* file : {"library", "static_library", "header", "python", "weights"}) {
    EXPECT_TRUE(fs::exists(path("new #1 place") / json[file].get<std::string>())) << file;
  }
}

TEST_F(Export, ThePythonModuleTakesAndReturnsArraysByName) {
  if (!fs::exists("/usr/lib/python3/dist-packages/numpy")) GTEST_SKIP() << "python3-numpy is not installed";
  export_untuned(scaling({1, 2, 3, 4}, kOddName), path("scale"), "scale");
  write_file(path("use.py"), R"(
import json, numpy, scale
name = json.load(open("scale/manifest.json", encoding="utf-8"))["inputs"][0]["name"]
with scale.Model() as model:
    print(model.run({name: numpy.arange(8.0)[::2]})["y"].tolist())
    for wrong in [{name: [1, 2, 3]}, {"x": [1, 2, 3, 4]}]:
        try:
            model.run(wrong)
        except ValueError:
            print("refused")
)");
  EXPECT_EQ(shell("PYTHONPATH=scale /usr/bin/python3 -B use.py"), "[0.0, 4.0, 12.0, 24.0]\nrefused\nrefused\n");
}

TEST_F(Export, AnInterruptedOneLeavesThePreviousWhole) {
  export_untuned(scaling({1, 2, 3, 4}), path("out"), "net");
  write_file(path("out/notes.txt"), "the user's");
  const auto before = digests("out");
  const Program next = small_network();
  for (const std::string_view moment : {"compiling", "packing", "checking"}) {
    std::stop_source stop;
    BuildOptions options{.target = host_target(), .stop = stop.get_token()};
    options.progress = [&](std::string_view activity, int64_t, int64_t) {
      if (activity == moment) stop.request_stop();
    };
    EXPECT_THROW(export_untuned(next, path("out"), "net", options), Cancelled);
    EXPECT_EQ(digests("out"), before);

    options = {.target = host_target(), .progress = [&](std::string_view activity, int64_t, int64_t) {
                 if (activity == moment) std::raise(SIGKILL);
               }};
    EXPECT_EXIT(export_untuned(next, path("out"), "net", options), ::testing::KilledBySignal(SIGKILL), "");
    EXPECT_EQ(digests("out"), before);
  }
  export_untuned(next, path("out"), "net");
  EXPECT_EQ(manifest("out")["inputs"][0]["name"], "image");
  EXPECT_EQ(text_of("out/notes.txt"), "the user's");
  EXPECT_EQ(std::distance(fs::directory_iterator(path("out")), {}), std::ssize(before));
}

TEST_F(Export, AFileThatCannotBeWrittenLeavesThePreviousWhole) {
  export_untuned(scaling({1, 2, 3, 4}), path("out"), "net");
  const auto before = digests("out");
  const Program next = small_network();
  const auto export_with_little_room = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{4096, 4096};
    setrlimit(RLIMIT_FSIZE, &limit);
    try {
      export_untuned(next, path("out"), "net");
    } catch (const UserError& error) {
      fmt::print(stderr, "{}", error.what());
    }
    _exit(1);
  };
  EXPECT_EXIT(export_with_little_room(), ::testing::ExitedWithCode(1), "cannot write .*net.weights");
  EXPECT_EQ(digests("out"), before);
}

TEST_F(Export, RefusesBadNamesAndFoldersAndTheUsersOwnFiles) {
  const Program program = scaling({1, 2, 3, 4});
  const auto refusal = [&](const std::string& folder, const std::string& name) {
    return [=, this] { export_untuned(program, path(folder), name); };
  };
  EXPECT_THAT(refusal("out", "my-net"), ThrowsMessage<UserError>(HasSubstr("try 'my_net'")));
  EXPECT_THAT(refusal("out", "m"), ThrowsMessage<UserError>(HasSubstr("would hide")));
  EXPECT_THAT(refusal("out", "pthread"), ThrowsMessage<UserError>(HasSubstr("would hide")));
  EXPECT_THAT(refusal("out", "timer"), ThrowsMessage<UserError>(HasSubstr("timer_create")));
  EXPECT_FALSE(fs::exists(path("out")));
  write_file(path("CMakeLists.txt"), "project(mine)");
  EXPECT_THAT(refusal("CMakeLists.txt", "net"), ThrowsMessage<UserError>(HasSubstr("cannot make the folder")));
  EXPECT_THAT(refusal("", "net"), ThrowsMessage<UserError>(HasSubstr("CMakeLists.txt is not from an export")));
  EXPECT_EQ(text_of("CMakeLists.txt"), "project(mine)");
}

TEST(ExportName, IsAnIdentifierMadeFromAnyText) {
  EXPECT_EQ(default_export_name("resnet-18"), "resnet_18");
  EXPECT_EQ(default_export_name("matmul(4,8,16)"), "matmul_4_8_16");
  EXPECT_EQ(default_export_name("3d net"), "model_3d_net");
  EXPECT_EQ(default_export_name("\xe6\xa8\xa1"), "model");
  for (const std::string taken : {"m", "class", "math", "timer", "sem", "json"}) {
    EXPECT_EQ(default_export_name(taken), "model_" + taken);
  }
  for (const std::string free : {"test", "int", "search", "model"}) EXPECT_EQ(default_export_name(free), free);
}

}  // namespace
}  // namespace tilesmith::testing
