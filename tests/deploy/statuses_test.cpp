// What an export does with bad indices, second callers, forks, copies, other types and awkward names.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

#include "deploy/export_fixture.h"
#include "deploy/loaded_model.h"
#include "deploy/networks.h"

namespace tilesmith::testing {
namespace {

using ::testing::HasSubstr;

TEST(BadIndex, IsReportedByEachKindOfNodeAndForgottenByTheNextRun) {
  constexpr int64_t kLong = 20'000;  // threads share such a check
  ModelBuilder model;
  const std::string x = model.input("x", {3, 5});
  model.node("Gather", {x, model.input("ids", {kLong}, DType::Int64)}, {"a"}, {});
  const std::string moved = model.node("Add", {model.input("columns", {1, 2}, DType::Int32),
                                               model.constant(TensorData::of<int32_t>(DType::Int32, {}, {1}))});
  model.node("GatherElements", {x, moved}, {"b"}, {{"axis", int64_t{1}}});
  model.node("ScatterND", {x, model.input("places", {2, 2}, DType::Int64), model.weights({2})}, {"c"}, {});
  for (const char* output : {"a", "b", "c"}) model.output(output);
  const Program program = extract_program(model.import());
  const Target target = host_target();
  LoadedModel loaded(program, default_steps(program, target), {target});

  const auto fault = [&](int64_t last_id, int32_t column, const std::vector<int64_t>& places) {
    std::vector<int64_t> ids(kLong, -3);
    ids.back() = last_id;
    const std::vector<TensorData> inputs = {random_floats({3, 5}, 0), integers(ids),
                                            TensorData::of<int32_t>(DType::Int32, {1, 2}, {-6, column}),
                                            integers(places).reshaped({2, 2})};
    EXPECT_EQ(loaded.run(inputs), evaluate_program(program, inputs));
    return loaded.bad_index();
  };
  EXPECT_EQ(fault(3, 3, {2, 4, -3, -5}), "the Gather node 'a' takes indices from -3 to 2, but is given 3");
  EXPECT_EQ(fault(2, 3, {2, 4, -3, -5}), "");
  for (const int64_t id : {int64_t{-4}, std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()}) {
    EXPECT_THAT(fault(id, 3, {0, 0, 1, 1}), HasSubstr(fmt::format("is given {}", id)));
  }
  EXPECT_EQ(fault(0, 4, {0, 0, 1, 1}), "the GatherElements node 'b' takes indices from -5 to 4, but is given 5");
  EXPECT_EQ(fault(0, 0, {0, 0, 3, 1}), "the ScatterND node 'c' takes indices from -3 to 2, but is given 3");
  EXPECT_EQ(fault(0, 0, {0, 0, 1, -6}), "the ScatterND node 'c' takes indices from -5 to 4, but is given -6");
  EXPECT_GT(loaded.time(0).seconds, 0);
}

TEST_F(Export, ASecondCallerIsBusyAndAChildRunsAndDestroysWhatItInherits) {
  export_untuned(scaling({1, 2, 3, 4}), path("scale"), "scale");
  compile("callers.c.in", "scale/libscale.a");
  EXPECT_EQ(shell("./program"), "second: 9 9, busy, 0\nfirst: 8\nchild: 4\n");
}

TEST_F(Export, ACallThatOverwritesItsOperandCanRunAgain) {
  export_untuned(residual_blocks(false), path("net"), "net");
  compile("repeats.c.in", "net/libnet.a");
  EXPECT_EQ(shell("./program"), "same\n");
}

TEST_F(Export, ThePythonModuleCopiesReportsBadIndicesAndKnowsEveryFloat) {
  if (!has_numpy()) GTEST_SKIP() << "python3-numpy is not installed";
  ModelBuilder model;
  // Random inputs are out of range for a single row, which must not fail the export's own check.
  model.node("Gather", {model.constant(floats({1}, {7})), model.input("ids", {8}, DType::Int64)}, {"rows"}, {});
  model.output("rows");
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float64}) {
    const std::string name(to_string(dtype));
    model.node("Neg", {model.input(name, {1}, dtype)}, {"minus_" + name}, {});
    model.output("minus_" + name);
  }
  EXPECT_TRUE(export_untuned(extract_program(model.import()), path("net"), "net").checked);
  write_file(path("use.py"), R"(
import copy, pickle, net
inputs = dict(ids=[0] * 8, float16=[2051], bfloat16=[259], float64=[0.1])
model = net.Model(threads=2)
copies = [copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
model.close()
for other in copies:
    try:
        other.run(inputs, ids=[0] * 7 + [5])
    except net.BadIndexError as error:
        assert "the Gather node 'rows'" in str(error) and error.outputs["rows"][7] == 7
        print(*(f"{value.dtype} {value[0].item()}" for value in other.run(inputs).values()))
    other.close()
)");
  const std::string line = "float32 7.0 float16 -2052.0 float32 -260.0 float64 -0.1\n";
  EXPECT_EQ(shell("PYTHONPATH=net /usr/bin/python3 -B use.py"), line + line + line);
  EXPECT_THAT(shell("cd net && cc -Wall -Werror example.c libnet.a -lm -o example && ./example"),
              HasSubstr("minus_float16 starts with the float16 bits 0x8000"));
}

TEST_F(Export, ThePythonModuleConvertsEightBitFloatsAsACastDoes) {
  if (!has_numpy()) GTEST_SKIP() << "python3-numpy is not installed";
  using enum DType;
  ModelBuilder model(21);
  const std::string wide = model.input("wide", {4000});
  for (const DType dtype : {Float8E4M3Fn, Float8E4M3Fnuz, Float8E5M2, Float8E5M2Fnuz}) {
    const std::string name(to_string(dtype));
    model.node("Cast", {model.input(name, {4000}, dtype)}, {"from_" + name}, {{"to", int64_t{1}}});
    model.node("Cast", {wide}, {"to_" + name}, {{"to", int64_t{traits_of(dtype).onnx}}, {"saturate", int64_t{0}}});
    model.output("from_" + name);
    model.output("to_" + name);
  }
  model.node("Identity", {model.input("nibble", {1}, Int4)}, {"same"}, {});
  model.output("same");
  EXPECT_TRUE(export_untuned(extract_program(model.import()), path("net"), "net").checked);
  write_file(path("use.py"), R"(
import net, numpy as np
wide = np.resize(np.append(np.outer(np.arange(-32, 33), 2.0 ** np.arange(-24, 16)), [np.nan, np.inf, -np.inf]), 4000)
names = [name for name, _, _ in net.INPUTS if name.startswith("float8")]
inputs = dict.fromkeys([*names, "wide"], wide)
outputs = net.Model().run(inputs, nibble=[-8])
print([np.array_equal(outputs["from_" + name], outputs["to_" + name], equal_nan=True) for name in names], outputs["same"])
try:
    net.Model().run(inputs, nibble=[8])
except ValueError as error:
    print(error)
)");
  EXPECT_EQ(shell("PYTHONPATH=net /usr/bin/python3 -B use.py"),
            "[True, True, True, True] [-8]\ninput 'nibble' has values that int4 cannot hold\n");
}

TEST_F(Export, ANameThatPythonAndCBothHaveHidesNeither) {
  if (!has_numpy()) GTEST_SKIP() << "python3-numpy is not installed";
  export_untuned(scaling({1, 2, 3, 4}), path("out"), "math");
  EXPECT_EQ(manifest("out")["python"], "model_math.py");
  EXPECT_EQ(
      shell(
          "PYTHONPATH=out /usr/bin/python3 -B -c 'import model_math; print(model_math.Model()(x=[2] * 4)[\"y\"][3])'"),
      "8.0\n");
  write_file(path("both.c"), "#include <math.h>\nint main(void) { return sqrt(4.0) < 1 || !math_status_text(0); }\n");
  shell("cc -std=c99 -Wall -pedantic -Werror -Iout both.c out/libmath.a -lm -o both && ./both");
  shell("cd out && cc -std=c99 -Wall -pedantic -Werror -I. -c example.c");
}

}  // namespace
}  // namespace tilesmith::testing
