// An export whose sizes vary, used from C and Python.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "deploy/export_fixture.h"
#include "deploy/varying_networks.h"

namespace tilesmith::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

Program decoder() {
  ModelBuilder model;
  build_decoder(model);
  return decoder_with_state(model);
}

TEST_F(Export, ADecoderGivesEachStatusFromCAndIsDescribed) {
  export_untuned(decoder(), path("net"), "net");
  compile("shaped.c.in", "net/libnet.a -Wl,--wrap=calloc,--wrap=mmap");
  EXPECT_EQ(shell("./program"),
            "run: 10, the model's sizes vary, so each run must be given its shapes\nnull: 1 1 1 1\nrange: 10 10 10\n"
            "shape: 2 3 4\nsteps: 1 2 4, with 0 allocations\nsame: 1, then 0 11 11 0 0\nsame: 1, then 0 11 11 0 0\n");
  EXPECT_THAT(
      shell("cd net && cc -std=c99 -Wall -Wextra -pedantic -Werror example.c libnet.a -lm -o example && ./example"),
      HasSubstr("net ran in"));
  const json described = manifest("net");
  EXPECT_EQ(described["inputs"],
            json::parse(R"([{"name": "ids", "dtype": "int64", "shape": [2, 3], "dims": ["batch", "new"]}])"));
  EXPECT_EQ(described["outputs"],
            json::parse(R"([{"name": "y", "dtype": "float32", "shape": [2, 3, 4], "dims": ["batch", "new", null]}])"));
  EXPECT_THAT(described["sizes"],
              ::testing::Contains(json{{"name", "length"}, {"low", 0}, {"high", kCapacity}, {"derived", false}}));
  EXPECT_EQ(described["states"][0]["output"], "present");
  EXPECT_EQ(described["refused"], json::array());
  EXPECT_THAT(text_of("net/net.h"), HasSubstr(R"(states[0]: "past" float32 "batch" x "length" x 4)"));
}

TEST_F(Export, TheManifestNamesTheNodeThatRefusesSomeSizes) {
  export_untuned(multiples_of_four(), path("net"), "net");
  const json refused = manifest("net")["refused"];
  ASSERT_EQ(refused.size(), 1U);
  EXPECT_THAT(refused[0]["reason"].get<std::string>(), HasSubstr("'join'"));
  EXPECT_EQ(refused[0]["example"], (json{{"height", 5}}));
}

TEST_F(Export, AWorkspaceOfGigabytesIsOnlyReserved) {
  ModelBuilder model;
  build_encoder(model);
  const Program program = imported_with(model, {.dim_ranges = {{"batch", {0, 1 << 21}}, {"length", {1, 128}}},
                                                .typical = {{"batch", {1}}, {"length", {16}}}});
  EXPECT_GT(export_untuned(program, path("net"), "net").workspace_bytes, int64_t{1} << 33);
  compile("resident.c.in", "net/libnet.a");
  EXPECT_LT(std::stoi(shell("./program")), 24);
}

TEST_F(Export, ThePythonModuleTakesAnyShapeAndKeepsState) {
  if (!has_numpy()) GTEST_SKIP() << "python3-numpy is not installed";
  export_untuned(decoder(), path("net"), "net");
  write_file(path("use.py"), R"(
import net, numpy as np
model = net.Model()
steps = [[[1, 4, 2]], [[0]], [[3]], [[1, 1]]]
first = [model.run(ids=ids)["y"] for ids in steps]
print(sorted(net.SIZES.items()), [y.shape for y in first])
other = model.share()
for one, ids in [(model, [[0]]), (other, [[0] * 4]), (other, [0])]:
    try:
        one.run(ids=ids)
    except (net.StateFullError, net.SizeError) as error:
        print(error.status, isinstance(error, ValueError))
model.reset()
for one in [model, other, net.Model(mapped=True)]:
    print(all(np.array_equal(one.run(ids=ids)["y"], y) for ids, y in zip(steps, first)))
    one.close()
)");
  EXPECT_EQ(shell("PYTHONPATH=net /usr/bin/python3 -B use.py"),
            "[('batch', (1, 2)), ('length', (0, 6)), ('new', (1, 3))] [(1, 3, 4), (1, 1, 4), (1, 1, 4), (1, 2, 4)]\n"
            "11 False\n10 True\n10 True\nTrue\nTrue\nTrue\n");
}

TEST_F(Export, AProcessKeepsTheOldOneAndCanLoadTheNew) {
  if (!has_numpy()) GTEST_SKIP() << "python3-numpy is not installed";
  export_untuned(scaling({1, 2, 3, 4}), path("out"), "net");
  export_untuned(scaling({5, 6, 7, 8}, "other"), path("next"), "net");
  write_file(path("use.py"), R"(
import importlib, os, net
Old, mapped = net.Model, net.Model(mapped=True)
for name in os.listdir("next"):  # as an export does
    os.replace("next/" + name, "out/" + name)
importlib.reload(net)
print(*(model(x=[1] * 4)["y"][3] for model in [mapped, mapped.share(), Old()]), net.Model()(other=[1] * 4)["y"][3])
)");
  EXPECT_EQ(shell("PYTHONPATH=out /usr/bin/python3 -B use.py"), "4.0 4.0 4.0 8.0\n");
}

}  // namespace
}  // namespace tilesmith::testing
